-- One row for each call that was put to a person. It is apart from the ledger, because a worker of the previous
-- release takes any ledger row, and any row of the view `audit`, for a call that has been cleared to run.
CREATE TABLE approvals (
    -- The id of the interrupt that asks it.
    id text PRIMARY KEY,
    key uuid NOT NULL UNIQUE,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    -- The key of the graph's own task, in which the call was made. It differs from `key` for a nested call.
    task_key uuid NOT NULL,
    -- The model's call that the task carries out, and its place in the model's reply.
    call_id text,
    position integer NOT NULL,
    tool text NOT NULL,
    -- What finds a nested tool again, to check an edit.
    tool_reference text,
    -- These are json, not jsonb, which would reorder the arguments that a person reads.
    given json NOT NULL,
    args json NOT NULL,
    args_schema json NOT NULL,
    -- False for a question that the previous release asked. It showed the arguments as the model sent them.
    validated boolean NOT NULL,
    preview text,
    description text NOT NULL,

    status text NOT NULL DEFAULT 'pending' CHECK (
        status IN ('pending', 'approved', 'rejected', 'declined', 'expired', 'lapsed', 'refused', 'withdrawn')
    ),
    -- Whether a decision can still be made or changed. An approved call that is not open has started.
    is_open boolean NOT NULL DEFAULT true,
    -- Whether the call has a ledger row. The audit lists the others from this table.
    is_in_ledger boolean NOT NULL DEFAULT false,
    -- Counts the changes of status, so that acting on one is a compare-and-set.
    revision integer NOT NULL DEFAULT 0,
    edit json,
    reason text NOT NULL DEFAULT '',
    decided_by text,
    asked_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL
);
CREATE INDEX approvals_by_thread ON approvals (thread_id, task_key);
CREATE INDEX approvals_by_user ON approvals (user_id, asked_at DESC);
CREATE INDEX approvals_outside_ledger ON approvals (asked_at DESC) WHERE NOT is_in_ledger;

-- The calls that a tool, a sub-agent or a middleware made. When that code runs again, they get the same keys.
CREATE TABLE nested_calls (
    key uuid PRIMARY KEY,
    parent_key uuid NOT NULL,
    task_key uuid NOT NULL,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    tool text NOT NULL,
    is_effect boolean NOT NULL,
    -- A digest of the validated arguments.
    fingerprint text NOT NULL,
    -- Where in a subgraph the call was last made. All are null for a call that its parent made directly.
    parent_task_id text,
    checkpoint_ns text,
    checkpoint_id text,
    task_id text,
    made_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX nested_calls_by_thread ON nested_calls (thread_id, task_key);
CREATE INDEX nested_calls_by_user ON nested_calls (user_id);

-- Everything that happened to a call, in order. Rows are never replaced. The two triggers below add them.
CREATE TABLE call_history (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key uuid NOT NULL,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    event text NOT NULL,
    -- The person who decided or settled. Null when Treadle or the tool did.
    actor text,
    args json,
    note text NOT NULL DEFAULT '',
    happened_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX call_history_by_key ON call_history (key);
CREATE INDEX call_history_by_thread ON call_history (thread_id);
CREATE INDEX call_history_by_user ON call_history (user_id);

INSERT INTO call_history (key, user_id, thread_id, event, actor, note, happened_at)
SELECT key, user_id, thread_id, outcome, settled_by, note, coalesce(finished_at, started_at)
FROM ledger WHERE settled_by IS NOT NULL;

CREATE FUNCTION record_approval() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    event text := NEW.status;
    actor text;
    args json;
    note text := NEW.reason;
BEGIN
    IF NEW.status IN ('approved', 'rejected', 'declined') THEN
        actor := NEW.decided_by;
    END IF;
    IF NEW.status = 'pending' THEN
        event := 'asked';
        args := NEW.args;
        note := NEW.description;
    ELSIF NEW.status = 'approved' AND NEW.edit IS NOT NULL THEN
        event := 'edited';
        args := NEW.edit->'sent';
        note := coalesce(NEW.edit->>'preview', '');
    END IF;
    INSERT INTO treadle.call_history (key, user_id, thread_id, event, actor, args, note)
    VALUES (NEW.key, NEW.user_id, NEW.thread_id, event, actor, args, note);
    RETURN NULL;
END $$;
CREATE TRIGGER record_question AFTER INSERT ON approvals FOR EACH ROW EXECUTE FUNCTION record_approval();
CREATE TRIGGER record_decision AFTER UPDATE ON approvals FOR EACH ROW
WHEN (OLD.revision <> NEW.revision) EXECUTE FUNCTION record_approval();

-- A refusal is left out, since the approval's own history has it.
CREATE FUNCTION record_outcome() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.outcome IN ('running', 'succeeded', 'failed', 'unknown')
        AND (TG_OP = 'INSERT' OR (OLD.outcome, OLD.attempt) <> (NEW.outcome, NEW.attempt))
    THEN
        INSERT INTO treadle.call_history (key, user_id, thread_id, event, actor, note)
        VALUES (
            NEW.key, NEW.user_id, NEW.thread_id, replace(NEW.outcome, 'running', 'started'), NEW.settled_by, NEW.note
        );
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER record_outcome AFTER INSERT OR UPDATE ON ledger FOR EACH ROW EXECUTE FUNCTION record_outcome();

-- For a copy of a thread: the key of each call that the original had started, and the message that made it.
ALTER TABLE threads ADD inherited_calls jsonb;

-- A worker of the previous release acts on an answer without knowing of approvals. When its ledger row commits,
-- this closes the approval to match, or stops the call if a newer decision forbids it.
-- This release has closed the approval by then.
CREATE FUNCTION close_approval() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    approval treadle.approvals;
BEGIN
    SELECT * INTO approval FROM treadle.approvals WHERE key = NEW.key AND is_open FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF NEW.outcome = 'running' AND (approval.status = 'rejected' OR (approval.edit->'sent')::jsonb <> NEW.args) THEN
        RAISE EXCEPTION 'a newer decision on this call has been recorded';
    END IF;
    UPDATE treadle.approvals SET
        is_open = false, is_in_ledger = true, validated = false, revision = revision + 1, reason = NEW.note,
        status = CASE WHEN NEW.outcome IN ('rejected', 'declined', 'expired') THEN NEW.outcome ELSE 'approved' END,
        decided_by = CASE WHEN NEW.outcome <> 'expired' THEN NEW.user_id END
    WHERE key = NEW.key;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER close_approval AFTER INSERT ON ledger DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW WHEN (current_setting('treadle.closes_approval', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION close_approval();
