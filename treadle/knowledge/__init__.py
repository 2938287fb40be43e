"""Documents and memories, and the search that finds them. Use `documents` and `memories`."""
