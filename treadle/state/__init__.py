"""What a thread holds and who is calling. Nothing here does I/O."""
