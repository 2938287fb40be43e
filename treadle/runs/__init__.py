"""Runs that outlive their connection and their process. All of it works on the main loop."""
