"""Reading a file's bytes into passages. Each format has a module, since some need an optional package."""
