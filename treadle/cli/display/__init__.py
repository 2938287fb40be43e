"""Showing turns and transcripts, on a terminal and in a pipe."""
