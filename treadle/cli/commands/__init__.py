"""One module a command. `--help` loads them all, so each imports the library inside its functions."""
