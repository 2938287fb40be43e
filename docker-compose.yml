# Treadle and its PostgreSQL, reachable from this machine only. Put both lines in .env, with a password
# of your own (`openssl rand -hex 16` makes one). Then `docker compose up --wait` runs both, and
# `docker compose up --wait postgres` the database alone.
#
#   POSTGRES_PASSWORD=<password>
#   TREADLE_DATABASE_URL=postgresql://app:<password>@127.0.0.1:5432/treadle

services:
  treadle:
    build: .
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      TREADLE_DATABASE_URL: postgresql://app@postgres/treadle
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as the top of docker-compose.yml shows}
      TREADLE_MODEL: ${TREADLE_MODEL:-}
      DEEPSEEK_API_KEY: ${DEEPSEEK_API_KEY:-}
    ports:
      - "127.0.0.1:${TREADLE_PORT:-8000}:8000"
    stop_grace_period: 30s  # longer than TREADLE_DRAIN_SECONDS

  postgres:
    image: postgres:18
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
