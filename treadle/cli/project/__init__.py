"""Reading a `langgraph.json`. Nothing here imports LangGraph, which reads some variables as it is imported."""
