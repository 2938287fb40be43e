"""A PostgreSQL that has pgvector. Run as a script, this fetches one if none is installed."""

import logging

import platformdirs

from treadle.store.local import programs

# They are kept apart from the developer's own, whose next new server would otherwise take this version.
PROGRAMS = platformdirs.user_cache_path("treadle") / "test-programs"


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    programs.find_programs_with_pgvector(PROGRAMS, None)
