"""Hosting a graph that Treadle did not build, which may have any state, nodes and context."""
