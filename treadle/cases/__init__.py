"""Case files: a conversation with its calls and their results, as `treadle eval` plays it."""
