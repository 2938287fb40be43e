"""Reading a file's bytes into passages. Each format has a module, which is imported only when it is needed."""
