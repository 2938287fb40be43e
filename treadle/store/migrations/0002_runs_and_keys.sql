ALTER TABLE threads
    ADD metadata jsonb NOT NULL DEFAULT '{}',
    -- How the last run left it.
    ADD status text NOT NULL DEFAULT 'idle' CHECK (status IN ('idle', 'interrupted', 'error')),
    ADD ttl interval,
    -- Made for a run that named no thread. It is listed nowhere, and its ttl is short.
    ADD temporary boolean NOT NULL DEFAULT false;
CREATE INDEX threads_by_creation ON threads (user_id, created_at DESC);
CREATE INDEX threads_with_ttl ON threads (id) WHERE ttl IS NOT NULL;

CREATE TABLE runs (
    id uuid PRIMARY KEY,
    thread_id text NOT NULL REFERENCES threads ON DELETE CASCADE,
    user_id text NOT NULL,
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'running', 'success', 'error', 'interrupted')),
    strategy text NOT NULL,
    modes text[] NOT NULL,
    metadata jsonb NOT NULL,
    idempotency_key text,
    fingerprint text NOT NULL,
    -- The job that may work on the run, and what it needs. Both are null once no work is left.
    -- Each attempt is a new job, so this also fences a worker that wakes after a takeover.
    job_id bigint,
    request bytea,
    attempts integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    cancel text CHECK (cancel IN ('interrupt', 'rollback')),
    checkpoint_id text,
    error jsonb,
    events_kept boolean NOT NULL DEFAULT true,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz,
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX runs_by_thread ON runs (thread_id, created_at DESC);
CREATE INDEX runs_open ON runs (user_id, thread_id) WHERE job_id IS NOT NULL;
CREATE INDEX runs_with_events ON runs (updated_at) WHERE events_kept AND job_id IS NULL;
CREATE UNIQUE INDEX runs_by_idempotency_key ON runs (user_id, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- A row holds the events numbered first_event to last_event, ready to send.
CREATE TABLE run_events (
    run_id uuid NOT NULL REFERENCES runs ON DELETE CASCADE,
    first_event integer NOT NULL,
    last_event integer NOT NULL,
    frames bytea NOT NULL,
    PRIMARY KEY (run_id, last_event)
);

CREATE TABLE api_keys (
    id text PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    user_id text NOT NULL,
    permissions text[] NOT NULL,
    timezone text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
