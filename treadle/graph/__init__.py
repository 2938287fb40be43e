"""The compiled graph, and the checks round its model and its tools."""
