-- One row for each run of an agent, and for each request to a model and call of a tool in it.
-- It holds no message, no arguments and nothing that a tool returned.
CREATE TABLE operations (
    -- A row of `runs`, unless the library made the run.
    run_id uuid NOT NULL,
    -- Zero for the run itself. Its calls follow in the order in which they began.
    number bigint NOT NULL,
    started_at timestamptz NOT NULL,
    seconds real NOT NULL,
    -- How long a run waited for a worker.
    queued_seconds real,
    input_tokens integer,
    output_tokens integer,
    cached_tokens integer,
    begins_turn boolean NOT NULL,
    kind text NOT NULL,
    -- Empty for a tool that does not exist, since a model may have put any text in its name.
    name text NOT NULL,
    result text NOT NULL,
    agent text NOT NULL,
    user_id text NOT NULL,
    -- Null for a run that named no thread.
    thread_id text REFERENCES threads ON DELETE CASCADE,
    -- Both are null if the cost of a request to a model is unknown.
    cost numeric,
    currency text,
    PRIMARY KEY (run_id, number)
);
CREATE SEQUENCE operation_numbers;
CREATE INDEX operations_by_time ON operations (kind, started_at);
CREATE INDEX operations_by_thread ON operations (thread_id);
CREATE INDEX operations_by_user ON operations (user_id);

-- The overview also reads these few rows of three large tables.
CREATE INDEX runs_failed ON runs (created_at) WHERE error IS NOT NULL;
CREATE INDEX approvals_reviewed ON approvals (asked_at) WHERE approver_permission IS NOT NULL;
CREATE INDEX thread_updates_of_handoffs ON thread_updates (created_at) WHERE kind = 'handoff';
