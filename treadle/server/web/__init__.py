"""The web chat. `static/` is the page itself, served as it is written."""
