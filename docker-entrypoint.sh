#!/bin/sh
# Without a URL, Treadle would keep its data in a private PostgreSQL that vanishes with the container.
if [ -z "${TREADLE_DATABASE_URL:-}" ]; then
    echo "Error: TREADLE_DATABASE_URL is not set. This image needs a PostgreSQL outside it." >&2
    exit 1
fi
exec treadle "$@"
