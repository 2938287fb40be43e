"""The conversation behind `treadle chat` and `treadle demo`."""
