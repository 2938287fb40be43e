-- What is needed to finish a call after its turn has ended.
ALTER TABLE ledger
    -- Where the call came from: its agent, what finds its tool again, and the model's call that it is, or is within.
    ADD origin json,
    -- Its user's context and credential. They are kept while the outcome is open, or the call can be undone.
    ADD owner bytea,
    -- What the tool returned or a provider reported, as JSON. While the call waits, it is what its model was told.
    ADD value json,
    -- Null while the call belongs to its turn, and once its outcome is known.
    ADD stage text CHECK (stage IN ('waiting', 'queued', 'background')),
    -- The call's own lease. Until then it counts as running, although no thread is held for it.
    ADD alive_until timestamptz,
    ADD attempted_at timestamptz,
    -- Whether a worker asks its provider about an unknown outcome. It is cleared when the worker gives up.
    ADD reconciles boolean NOT NULL DEFAULT false,
    ADD can_undo boolean NOT NULL DEFAULT false,
    -- For an undo, the key of the call that it undoes.
    ADD undo_of uuid,
    -- The enclosing calls that undo this one if they fail.
    ADD saga_keys uuid[];
CREATE UNIQUE INDEX ledger_undos ON ledger (undo_of) WHERE undo_of IS NOT NULL;
CREATE INDEX ledger_unfinished ON ledger (user_id, thread_id) WHERE stage IS NOT NULL;
CREATE INDEX ledger_with_owner ON ledger (started_at) WHERE owner IS NOT NULL;
CREATE INDEX ledger_failed_undos ON ledger (started_at)
WHERE undo_of IS NOT NULL AND outcome = 'failed' AND settled_by IS NULL;
-- A call with a stage has a schedule, so no one has to look for it.
DROP INDEX ledger_unnoticed;
CREATE INDEX ledger_unnoticed ON ledger (started_at) WHERE outcome = 'running' AND NOT is_noticed AND stage IS NULL;

-- It keeps its columns, which a process of release 0.1.0 reads.
CREATE OR REPLACE VIEW audit AS
SELECT key, user_id, thread_id, message_id, tool, args, approver,
    CASE
        WHEN outcome = 'running' AND coalesce(alive_until <= now(), true) AND NOT EXISTS (
            SELECT FROM threads WHERE threads.lease = ledger.lease AND lease_until > now()
        ) THEN 'unknown'
        ELSE outcome
    END AS outcome,
    note, settled_by, started_at, finished_at, result
FROM ledger;

-- Whatever else the work needs, or has to show.
ALTER TABLE schedules ADD data json;

-- A background call holds the lease of a temporary thread of its own, so that its user's thread stays free.
ALTER TABLE threads ADD parent_id text REFERENCES threads ON DELETE CASCADE, ADD background_key uuid;
CREATE INDEX threads_by_parent ON threads (parent_id) WHERE parent_id IS NOT NULL;

-- A call of a tool with undo_on_failure. The row goes if the call succeeds.
CREATE TABLE sagas (
    key uuid PRIMARY KEY,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    tool text NOT NULL,
    call_id text,
    -- The background call that it is, or is within.
    background_key uuid,
    status text NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'undoing', 'ended')),
    -- Why it is undone.
    failure text NOT NULL DEFAULT '',
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    resumed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX sagas_by_thread ON sagas (thread_id);
CREATE INDEX sagas_by_user ON sagas (user_id);

CREATE FUNCTION close_effect() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.stage := NULL;
    NEW.alive_until := NULL;
    IF NOT (NEW.can_undo AND NEW.outcome = 'succeeded') THEN
        NEW.owner := NULL;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER close_effect BEFORE INSERT OR UPDATE OF outcome ON ledger FOR EACH ROW
WHEN (NEW.outcome NOT IN ('running', 'unknown')) EXECUTE FUNCTION close_effect();

-- A call that waits for its result, or that can be reconciled, has a schedule until its outcome is known. It is made
-- with the claim, since a process that dies writes nothing. It has no thread, so that it outlives one.
CREATE FUNCTION schedule_effect() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF NEW.outcome NOT IN ('running', 'unknown') THEN
        DELETE FROM schedules WHERE kind = 'effect' AND subject = NEW.key::text;
    ELSIF NEW.reconciles OR (NEW.outcome = 'running' AND NEW.stage = 'waiting') THEN
        INSERT INTO schedules (kind, subject, user_id, agent, due_at)
        VALUES ('effect', NEW.key, NEW.user_id, NEW.origin->>'agent', CASE
            WHEN NEW.outcome = 'unknown' THEN now()
            WHEN NEW.stage = 'waiting' THEN NEW.alive_until
            ELSE clock_timestamp() + interval '5 seconds'
        END)
        ON CONFLICT (kind, subject) DO UPDATE SET due_at = excluded.due_at, attempts = 0;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER schedule_new_effect AFTER INSERT ON ledger FOR EACH ROW
WHEN (NEW.reconciles) EXECUTE FUNCTION schedule_effect();
CREATE TRIGGER schedule_effect AFTER UPDATE OF outcome, stage ON ledger FOR EACH ROW
WHEN (NEW.reconciles OR 'waiting' IN (OLD.stage, NEW.stage)) EXECUTE FUNCTION schedule_effect();

-- An undo that has stopped at a step goes on once that step's outcome is known.
CREATE FUNCTION wake_sagas() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    UPDATE schedules SET due_at = now(), attempts = 0 WHERE kind = 'saga'
        AND subject IN (SELECT key::text FROM sagas WHERE key = ANY(NEW.saga_keys) AND status = 'undoing');
    RETURN NULL;
END $$;
CREATE TRIGGER wake_sagas AFTER UPDATE OF outcome ON ledger FOR EACH ROW
WHEN (NEW.saga_keys IS NOT NULL AND NEW.outcome IN ('succeeded', 'failed')) EXECUTE FUNCTION wake_sagas();

-- As before, but an outcome that a worker may yet find out is reported only once it has given up.
CREATE OR REPLACE FUNCTION report_outcome() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF NOT NEW.reconciles AND (TG_OP = 'INSERT' OR NOT OLD.is_noticed OR OLD.reconciles) THEN
        PERFORM add_event(
            'outcome.unknown', NEW.user_id, NEW.thread_id,
            json_build_object(
                'key', NEW.key, 'name', NEW.tool, 'args', unless_large(NEW.args::json), 'started_at', NEW.started_at
            ),
            NULL
        );
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION report_failed_undo() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    PERFORM add_event(
        'undo.failed', NEW.user_id, NEW.thread_id,
        json_build_object('key', NEW.key, 'undo_of', NEW.undo_of, 'name', NEW.tool, 'args', unless_large(NEW.args::json)),
        NULL
    );
    RETURN NULL;
END $$;
CREATE TRIGGER report_failed_undo AFTER UPDATE OF outcome ON ledger FOR EACH ROW
WHEN (NEW.undo_of IS NOT NULL AND NEW.outcome = 'failed' AND NEW.settled_by IS NULL) EXECUTE FUNCTION report_failed_undo();
