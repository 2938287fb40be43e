"""A travel agent whose work outlasts its turns: `python -m examples.travel`."""
