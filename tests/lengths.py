"""How long the random tests run. `make test` runs each of them briefly, and `make test-long` at full length."""

import os


def tries(*, quick, full):
    """A number of seeds or examples. Mark the test `long`, so that `make test-long` finds it."""
    return full if os.environ.get("FULL_LENGTH") else quick
