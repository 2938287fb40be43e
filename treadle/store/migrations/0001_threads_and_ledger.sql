CREATE TABLE threads (
    id text PRIMARY KEY,
    -- Null only while a thread that the operator seeded waits for its first user.
    user_id text,
    title text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    -- The random token of the run that holds the thread. It is a key so that changing it waits for
    -- every writer's FOR KEY SHARE, while a heartbeat, which moves only lease_until, does not.
    lease bigint UNIQUE,
    lease_until timestamptz
);
CREATE INDEX threads_by_user ON threads (user_id, updated_at DESC);

-- Called first in every transaction that writes for a run: no takeover can commit before it does.
CREATE FUNCTION hold_lease(token bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A tag, by which a takeover finds this backend if its client stalls in mid-transaction.
    PERFORM pg_advisory_xact_lock_shared(token);
    PERFORM FROM treadle.threads WHERE lease = token FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the lease is lost' USING ERRCODE = 'TR001';
    END IF;
END $$;

-- One row for each call that is an effect or was put to a person. It outlives its thread.
CREATE TABLE ledger (
    key uuid PRIMARY KEY,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    -- The model message that made the call, and the result to replay. Null once the thread is deleted.
    message_id text,
    result bytea,
    tool text NOT NULL,
    args jsonb NOT NULL,
    approver text,
    outcome text NOT NULL CHECK (
        outcome IN ('running', 'succeeded', 'failed', 'unknown', 'rejected', 'declined', 'expired')
    ),
    note text NOT NULL DEFAULT '',
    settled_by text,
    lease bigint NOT NULL,
    attempt uuid NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz
);
CREATE INDEX ledger_by_thread ON ledger (thread_id, tool);
CREATE INDEX ledger_by_user ON ledger (user_id, started_at DESC);
CREATE INDEX ledger_by_time ON ledger (started_at DESC);

-- A process that dies writes nothing, so "running" is believed only while its lease is alive.
CREATE VIEW audit AS
SELECT key, user_id, thread_id, message_id, tool, args, approver,
    CASE
        WHEN outcome = 'running' AND NOT EXISTS (
            SELECT FROM threads WHERE threads.lease = ledger.lease AND lease_until > now()
        ) THEN 'unknown'
        ELSE outcome
    END AS outcome,
    note, settled_by, started_at, finished_at, result
FROM ledger;

CREATE TABLE usage (
    user_id text NOT NULL,
    day date NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    PRIMARY KEY (user_id, day)
);
