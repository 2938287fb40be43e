"""Runs any compiled graph for a caller: under a lease, with a fenced saver and a store of the caller's own."""
