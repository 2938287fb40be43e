-- Each reading and action of a member of staff. Like the ledger, it outlives its thread, and holds no conversation.
CREATE TABLE staff_actions (
    id uuid PRIMARY KEY,
    -- The customer. For a listing or a search that is not of one customer, it is the member of staff.
    user_id text NOT NULL,
    -- Empty if it is not about one thread.
    thread_id text NOT NULL,
    member text NOT NULL,
    action text NOT NULL,
    details jsonb NOT NULL,
    happened_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX staff_actions_by_time ON staff_actions (happened_at DESC);
CREATE INDEX staff_actions_by_user ON staff_actions (user_id, happened_at DESC);
CREATE INDEX staff_actions_by_member ON staff_actions (member, happened_at DESC);

-- The desk keeps asking for the unknown outcomes, which are a few rows of a large table.
CREATE INDEX ledger_unsettled ON ledger (started_at) WHERE outcome IN ('running', 'unknown');
