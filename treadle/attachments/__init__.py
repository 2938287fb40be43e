"""Files that users attach to messages. Each is stored once, and its message keeps a reference."""
