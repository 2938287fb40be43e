"""Filling the shop from files. A file is read whole before anything is written, so a bad one changes nothing."""
