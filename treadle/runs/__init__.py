"""Runs that outlive their connection and their process. They are executed on the main loop."""
