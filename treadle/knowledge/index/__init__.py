"""An inverted index in plain tables, ranked by BM25.

Each owner has segments of their own, so one user's words never enter the statistics of another's search.
"""
