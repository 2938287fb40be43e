-- All work that is due at some time. A row stays until its work is done, so a lost job or run is made again from it.
CREATE TABLE schedules (
    kind text NOT NULL,
    -- What the work is about, such as an approval's id.
    subject text NOT NULL,
    user_id text NOT NULL,
    thread_id text REFERENCES threads ON DELETE CASCADE,
    -- Only a worker that serves this agent takes the row. Null stands for the agent in `first_agent`.
    agent text,
    -- Infinity while the work waits for its thread to change.
    due_at timestamptz NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    -- The user's context and credential, under which the work is done.
    owner bytea,
    PRIMARY KEY (kind, subject)
);
CREATE INDEX schedules_by_time ON schedules (due_at);
CREATE INDEX schedules_by_thread ON schedules (thread_id);
CREATE INDEX schedules_by_user ON schedules (user_id);

CREATE FUNCTION announce_schedule() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('treadle_schedule_due', '');
    RETURN NULL;
END $$;
CREATE TRIGGER announce_schedule AFTER INSERT OR UPDATE OF due_at ON schedules FOR EACH ROW
WHEN (NEW.due_at <= clock_timestamp()) EXECUTE FUNCTION announce_schedule();

-- What has reached a thread from outside its owner's turns.
CREATE TABLE thread_updates (
    id uuid PRIMARY KEY,
    -- It is drawn while the thread's row is locked, so a thread's updates commit in this order.
    number bigint NOT NULL,
    thread_id text NOT NULL REFERENCES threads ON DELETE CASCADE,
    user_id text NOT NULL,
    kind text NOT NULL,
    -- The person that it comes from. Null if it is Treadle's or a tool's.
    author text,
    text text NOT NULL,
    data json NOT NULL,
    -- The id of the message that stands for it in the graph's state.
    message_id text NOT NULL,
    -- What it writes to the state besides: a tool's Command, or the user's own input.
    writes bytea,
    wants_reply boolean NOT NULL,
    -- The run, or the member of staff, that has replied.
    replied_by text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX thread_updates_by_thread ON thread_updates (thread_id, number);
CREATE INDEX thread_updates_by_user ON thread_updates (user_id);
CREATE SEQUENCE thread_update_numbers;

-- The number of the thread's newest update.
ALTER TABLE threads ADD last_update bigint;

-- Whoever gives a thread back may have ended the pause that its updates were waiting for.
CREATE FUNCTION wake_schedules() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE treadle.schedules SET due_at = now() WHERE thread_id = NEW.id AND due_at = 'infinity';
    RETURN NULL;
END $$;
CREATE TRIGGER wake_schedules AFTER UPDATE OF lease ON threads FOR EACH ROW
WHEN (NEW.lease IS NULL AND NEW.last_update IS NOT NULL) EXECUTE FUNCTION wake_schedules();

-- Null for a run that its user sent. Otherwise, the run was made from the schedule that has this subject.
ALTER TABLE runs ADD purpose text, ADD subject text;

ALTER TABLE approvals
    -- The permission whose holders decide. Null if the thread's owner does.
    ADD approver_permission text,
    -- Whether the turn has gone on without the call, which then runs by itself once it is approved.
    ADD is_deferred boolean NOT NULL DEFAULT false,
    -- Where it was asked: the graph's checkpoint, and the ledger's `message_id`.
    ADD checkpoint_id text,
    ADD message_id text;
CREATE INDEX approvals_to_review ON approvals (approver_permission, asked_at)
WHERE approver_permission IS NOT NULL AND is_open;

-- A request for review has a schedule. It is due when the request expires, or as soon as anything else ends it.
CREATE FUNCTION schedule_review() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE treadle.schedules
    SET due_at = CASE WHEN NEW.status = 'pending' THEN NEW.expires_at ELSE now() END, attempts = 0
    WHERE kind = 'review' AND subject = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER schedule_review AFTER UPDATE ON approvals FOR EACH ROW
WHEN (NEW.approver_permission IS NOT NULL AND OLD.revision <> NEW.revision) EXECUTE FUNCTION schedule_review();

-- A worker of release 0.1.0 would take the owner's word for a second person's.
CREATE FUNCTION require_review() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM treadle.approvals WHERE key = NEW.key AND approver_permission IS NOT NULL
            AND status IN ('pending', 'rejected', 'expired')
    ) THEN
        RAISE EXCEPTION 'this call has not been approved by a second person';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER require_review BEFORE INSERT ON ledger FOR EACH ROW
WHEN (NEW.outcome = 'running' AND NEW.approver = NEW.user_id) EXECUTE FUNCTION require_review();

-- As before, but a question that follows the owner's edit shows the edited arguments, and a withdrawal shows its author.
CREATE OR REPLACE FUNCTION record_approval() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    event text := NEW.status;
    actor text;
    args json;
    note text := NEW.reason;
BEGIN
    IF NEW.status IN ('approved', 'rejected', 'declined')
        OR (NEW.status = 'withdrawn' AND NEW.approver_permission IS NOT NULL AND NEW.decided_by = NEW.user_id)
    THEN
        actor := NEW.decided_by;
    END IF;
    IF NEW.status = 'pending' THEN
        event := 'asked';
        args := coalesce(NEW.edit->'args', NEW.args);
        note := NEW.description;
    ELSIF NEW.status = 'approved' AND NEW.edit IS NOT NULL
        AND NOT (TG_OP = 'UPDATE' AND OLD.status = 'pending' AND OLD.edit::text IS NOT DISTINCT FROM NEW.edit::text)
    THEN
        event := 'edited';
        args := NEW.edit->'sent';
        note := coalesce(NEW.edit->>'preview', '');
    END IF;
    INSERT INTO treadle.call_history (key, user_id, thread_id, event, actor, args, note)
    VALUES (NEW.key, NEW.user_id, NEW.thread_id, event, actor, args, note);
    RETURN NULL;
END $$;

-- A thread that waits for staff, or that one of them holds. The row goes when the thread is handed back.
CREATE TABLE handoffs (
    thread_id text PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    user_id text NOT NULL,
    reason text NOT NULL DEFAULT '',
    -- Null if staff took the thread without being asked.
    requested_at timestamptz,
    held_by text,
    held_until timestamptz
);
CREATE INDEX handoffs_by_user ON handoffs (user_id);

-- A worker of release 0.1.0 would answer over staff, and would not tell the model of a thread's updates.
CREATE FUNCTION reserve_job_for_updates() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE treadle.procrastinate_jobs SET queue_name = 'treadle.named'
    WHERE id = NEW.job_id AND EXISTS (SELECT FROM treadle.threads WHERE id = NEW.thread_id AND last_update IS NOT NULL);
    RETURN NULL;
END $$;
CREATE TRIGGER reserve_job_for_updates AFTER INSERT OR UPDATE OF job_id ON runs FOR EACH ROW
WHEN (NEW.agent = 'agent' AND NEW.job_id IS NOT NULL) EXECUTE FUNCTION reserve_job_for_updates();
