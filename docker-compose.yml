# Treadle and its PostgreSQL, reachable from this machine only. Put both lines in .env, with a password
# of your own (`openssl rand -hex 16` makes one). Then `docker compose up --wait` runs both, and
# `docker compose up --wait postgres` the database alone.
#
#   POSTGRES_PASSWORD=<password>
#   TREADLE_DATABASE_URL=postgresql://app:<password>@127.0.0.1:5432/treadle
#
# The container gets every setting in .env. There, 127.0.0.1 is the container itself: write
# host.docker.internal for a model, SearXNG or mail server that runs on this machine.

services:
  treadle:
    build: .
    restart: unless-stopped
    init: true  # collects the processes that tools and MCP servers leave behind
    depends_on:
      postgres:
        condition: service_healthy
    env_file:
      - path: .env
        required: false
    # These win over .env, whose addresses and paths are this machine's.
    environment:
      TREADLE_DATABASE_URL: postgresql://app@postgres:5432/treadle?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
      TREADLE_HOME: /home/treadle/.local/share/treadle
      TREADLE_BUBBLE_FILE: ${TREADLE_BUBBLE_FILE:+/etc/treadle/bubble.toml}
      TREADLE_PRICES_FILE: ${TREADLE_PRICES_FILE:+/etc/treadle/prices.toml}
      TREADLE_SMTP_CA_FILE: ${TREADLE_SMTP_CA_FILE:+/etc/treadle/smtp-ca.pem}
      # These two may also come from the shell.
      TREADLE_MODEL: ${TREADLE_MODEL:-}
      DEEPSEEK_API_KEY: ${DEEPSEEK_API_KEY:-}
    volumes:
      - type: bind
        source: ${TREADLE_SMTP_CA_FILE:-/dev/null}
        target: /etc/treadle/smtp-ca.pem
        read_only: true
      - type: bind
        source: ${TREADLE_BUBBLE_FILE:-/dev/null}
        target: /etc/treadle/bubble.toml
        read_only: true
      - type: bind
        source: ${TREADLE_PRICES_FILE:-/dev/null}
        target: /etc/treadle/prices.toml
        read_only: true
    extra_hosts:
      - host.docker.internal:host-gateway
    ports:
      - "127.0.0.1:${TREADLE_PORT:-8000}:8000"
    stop_grace_period: 30s  # at least 10 s longer than TREADLE_DRAIN_SECONDS

  postgres:
    # The official image with pgvector added. It is on the same Debian, so a volume of postgres:18 keeps its collation.
    image: pgvector/pgvector:pg18-trixie
    restart: unless-stopped
    environment:
      # Not "treadle": a role finds the schema of its own name first, and your tables would land in it.
      POSTGRES_USER: app
      POSTGRES_DB: treadle
      # No default: every user of this machine can reach a loopback port.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      # From 18 on, the image keeps its data in /var/lib/postgresql/<major>/docker, not in .../data.
      - postgres:/var/lib/postgresql
    shm_size: 256mb
    healthcheck:
      # Over TCP, since the temporary server of the first start answers on the socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=app", "--dbname=treadle"]
      interval: 2s
      timeout: 5s
      retries: 15
      start_period: 30s

volumes:
  postgres:
