"""Everything that Treadle keeps in PostgreSQL."""
