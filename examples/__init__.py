"""Programs written on Treadle's public API. docs/examples.md is their manual."""
