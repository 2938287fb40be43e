"""The model node: what the model is sent, and what is made of its reply."""
