"""Search by meaning: the vectors of documents, memories and Store items, in pgvector.

An index is what a process's settings ask for, and a space is its row in the database. Each text has an entry in each
space, which says how much of it is embedded, and to which its vectors belong.
"""
