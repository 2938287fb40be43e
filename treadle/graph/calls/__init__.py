"""The tools node: what stands between a call and its effect."""
