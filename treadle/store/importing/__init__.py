"""Copying threads and Store items from a database of LangGraph's own PostgreSQL saver and Store."""
