"""Provider clients, and the assembly of a streamed reply."""
