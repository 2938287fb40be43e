"""The commands, with one module for each group of them.

`treadle --help` imports every module here. To keep it fast, each imports the library inside its functions.
"""
