-- A side job is one that is not a run. It names its subject, which has a row of its own from which a lost job is made
-- again. Only a worker that has the task takes it, and if it names an agent, only one that serves that too.
-- Of one task's jobs, those with the lowest rank go first.
CREATE FUNCTION add_side_job(task text, subject text, user_id text, agent text, rank integer) RETURNS bigint
LANGUAGE sql SET search_path = treadle AS $$
    INSERT INTO procrastinate_jobs (queue_name, task_name, priority, args)
    VALUES ('treadle.side', task, -1 - rank, jsonb_build_object('subject', subject, 'user_id', user_id, 'agent', agent))
    RETURNING id
$$;
CREATE INDEX procrastinate_side_jobs ON procrastinate_jobs (task_name, priority DESC, id)
WHERE status = 'todo' AND queue_name = 'treadle.side';

-- As in `take_job`, the settings here and below keep a plan that was made for an empty queue on the indexes.
CREATE FUNCTION take_side_job(worker bigint, task text, agents text[], skipped_users text[])
RETURNS SETOF procrastinate_jobs
LANGUAGE sql SET search_path = treadle SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
    UPDATE procrastinate_jobs SET status = 'doing', worker_id = worker WHERE id = (
        SELECT id FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name = 'treadle.side' AND task_name = task
            AND coalesce(args->>'agent' = ANY(agents), true) AND args->>'user_id' <> ALL(skipped_users)
        ORDER BY priority DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING *
$$;

-- As before, but it stops where the side jobs begin in the index, so that a backlog of them slows no turn.
CREATE OR REPLACE FUNCTION take_job(worker bigint, agents text[], skipped_users text[]) RETURNS SETOF procrastinate_jobs
LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    UPDATE treadle.procrastinate_jobs SET status = 'doing', worker_id = worker WHERE id = (
        SELECT jobs.id FROM treadle.procrastinate_jobs AS jobs
        WHERE jobs.status = 'todo' AND jobs.priority >= 0 AND jobs.queue_name IN ('treadle', 'treadle.named') AND CASE
            WHEN (
                SELECT coalesce(runs.agent, (SELECT name FROM treadle.first_agent)) <> ALL(agents)
                    OR runs.user_id = ANY(skipped_users)
                FROM treadle.runs WHERE runs.id = (jobs.args->>'run_id')::uuid
            ) THEN false
            ELSE NOT EXISTS (
                SELECT FROM treadle.procrastinate_jobs AS other WHERE other.lock = jobs.lock AND (
                    other.status = 'doing'
                    OR (other.status = 'todo' AND (-other.priority, other.id) < (-jobs.priority, jobs.id))
                )
            )
        END
        ORDER BY jobs.priority DESC, jobs.id LIMIT 1 FOR UPDATE OF jobs SKIP LOCKED
    ) RETURNING *;
END $$;

-- Says that someone wants the operator's events, so that a process without TREADLE_WEBHOOK_URL records them too.
-- Every process that has the setting renews the row. The URL itself may be a secret, and is not stored.
CREATE TABLE webhook_receiver (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    host text NOT NULL,
    wanted_until timestamptz NOT NULL
);

-- A message that has not been delivered yet. The row goes when it has.
CREATE TABLE webhook_deliveries (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    event text NOT NULL,
    user_id text NOT NULL,
    thread_id text NOT NULL,
    agent text,
    -- The address that a run's sender gave. Null for the operator's events.
    url text,
    host text NOT NULL,
    data json NOT NULL,
    -- The fields that come from the conversation. They go with the thread, as they do in the audit.
    words jsonb,
    -- The job that may send it. Null between attempts.
    job_id bigint,
    attempts integer NOT NULL DEFAULT 0,
    last_error text,
    -- Null once it is given up.
    next_attempt_at timestamptz DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX webhook_deliveries_by_next_attempt ON webhook_deliveries (next_attempt_at);
CREATE INDEX webhook_deliveries_by_age ON webhook_deliveries (created_at);
CREATE INDEX webhook_deliveries_by_thread ON webhook_deliveries (thread_id);
CREATE INDEX webhook_deliveries_by_user ON webhook_deliveries (user_id);

-- A user can make any number of runs fail, so those events wait behind the others.
CREATE FUNCTION add_delivery_job(delivery webhook_deliveries) RETURNS bigint
LANGUAGE sql SET search_path = treadle AS $$
    SELECT CASE
        WHEN delivery.url IS NULL THEN
            add_side_job('treadle.event', delivery.id::text, '', NULL, (delivery.event = 'run.failed')::integer)
        ELSE add_side_job('treadle.run_webhook', delivery.id::text, delivery.user_id, delivery.agent, 0)
    END
$$;

CREATE FUNCTION queue_delivery() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    NEW.job_id := add_delivery_job(NEW);
    RETURN NEW;
END $$;
CREATE TRIGGER queue_delivery BEFORE INSERT ON webhook_deliveries FOR EACH ROW
WHEN (NEW.next_attempt_at <= now()) EXECUTE FUNCTION queue_delivery();

-- Gives a delivery a job if it is due and has none. The lock comes first, so that the second statement sees any job
-- that another worker has just added.
CREATE FUNCTION queue_if_due(delivery_id uuid) RETURNS void
LANGUAGE plpgsql SET search_path = treadle SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM webhook_deliveries WHERE id = delivery_id FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE webhook_deliveries AS delivery SET job_id = add_delivery_job(delivery)
        WHERE id = delivery_id AND next_attempt_at <= now()
            AND (SELECT id FROM procrastinate_jobs WHERE id = delivery.job_id) IS NULL;
    END IF;
END $$;

CREATE FUNCTION queue_due_deliveries() RETURNS void
LANGUAGE plpgsql SET search_path = treadle SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM queue_if_due(id) FROM (
        SELECT id FROM webhook_deliveries AS delivery
        WHERE next_attempt_at <= now() AND (SELECT id FROM procrastinate_jobs WHERE id = delivery.job_id) IS NULL
        ORDER BY next_attempt_at LIMIT 1000
    ) AS due;
END $$;

CREATE FUNCTION unqueue_delivery() RETURNS trigger
LANGUAGE plpgsql SET search_path = treadle SET enable_seqscan = off AS $$
BEGIN
    -- The cast keeps the plan off the indexes of waiting jobs, which it would read whole for each row.
    DELETE FROM procrastinate_jobs WHERE id = OLD.job_id AND status::text = 'todo';
    RETURN NULL;
END $$;
CREATE TRIGGER unqueue_delivery AFTER DELETE ON webhook_deliveries FOR EACH ROW EXECUTE FUNCTION unqueue_delivery();

CREATE FUNCTION forget_delivery_words() RETURNS trigger
LANGUAGE plpgsql SET search_path = treadle SET enable_seqscan = off AS $$
BEGIN
    UPDATE webhook_deliveries SET words = NULL WHERE thread_id = OLD.id AND words IS NOT NULL;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_delivery_words AFTER DELETE ON threads FOR EACH ROW EXECUTE FUNCTION forget_delivery_words();

-- Records one of the operator's events, if anyone wants them.
CREATE FUNCTION add_event(event text, owner text, thread text, data json, words jsonb) RETURNS void
LANGUAGE sql SET search_path = treadle AS $$
    INSERT INTO webhook_deliveries (event, user_id, thread_id, agent, host, data, words)
    SELECT event, owner, thread, coalesce(threads.agent, (SELECT name FROM first_agent)), host, data,
        CASE WHEN threads.id IS NOT NULL THEN words END
    FROM webhook_receiver LEFT JOIN threads ON threads.id = thread AND threads.user_id = owner
    WHERE wanted_until > now()
$$;

CREATE FUNCTION unless_large(value json) RETURNS json LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN octet_length(value::text) <= 10000 THEN value END
$$;

-- A request for review is decided when it stops being pending, for whatever reason.
CREATE FUNCTION report_review() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    PERFORM add_event(
        CASE WHEN NEW.status = 'pending' THEN 'approval.requested' ELSE 'approval.decided' END,
        NEW.user_id,
        NEW.thread_id,
        json_build_object(
            'id', NEW.id, 'key', NEW.key, 'name', NEW.tool,
            'args', unless_large(coalesce(NEW.edit->'args', NEW.args)), 'edited', NEW.edit IS NOT NULL,
            'approver', NEW.approver_permission, 'revision', NEW.revision,
            -- A requester withdraws a request that has paused the turn by rejecting it.
            'status', CASE WHEN NEW.status = 'rejected' AND NEW.decided_by = NEW.user_id
                THEN 'withdrawn' ELSE NEW.status END,
            'decided_by', CASE WHEN NEW.status IN ('approved', 'rejected', 'withdrawn') THEN NEW.decided_by END,
            'asked_at', NEW.asked_at, 'expires_at', NEW.expires_at
        ),
        jsonb_build_object(
            'description', left(coalesce(NEW.edit->>'preview', NEW.description), 2000), 'reason', left(NEW.reason, 2000)
        )
    );
    RETURN NULL;
END $$;
CREATE TRIGGER report_new_review AFTER INSERT ON approvals FOR EACH ROW
WHEN (NEW.approver_permission IS NOT NULL AND NEW.status = 'pending') EXECUTE FUNCTION report_review();
CREATE TRIGGER report_review AFTER UPDATE ON approvals FOR EACH ROW
WHEN (
    NEW.approver_permission IS NOT NULL AND CASE
        WHEN NEW.status = 'pending' THEN
            (OLD.status, OLD.revision, OLD.approver_permission)
            IS DISTINCT FROM (NEW.status, NEW.revision, NEW.approver_permission)
        ELSE OLD.status = 'pending' AND OLD.approver_permission IS NOT NULL
    END
) EXECUTE FUNCTION report_review();

CREATE FUNCTION report_handoff() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF TG_OP = 'INSERT' OR OLD.requested_at IS DISTINCT FROM NEW.requested_at THEN
        PERFORM add_event(
            'handoff.requested', NEW.user_id, NEW.thread_id, json_build_object('requested_at', NEW.requested_at),
            jsonb_build_object('reason', left(NEW.reason, 2000))
        );
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER report_handoff AFTER INSERT OR UPDATE OF requested_at ON handoffs FOR EACH ROW
WHEN (NEW.requested_at IS NOT NULL) EXECUTE FUNCTION report_handoff();

-- Whether the call's outcome has been noticed to be unknown. Setting it reports the call, which so happens only once.
-- A trigger sets it when that outcome is written. A process that dies writes nothing, so a worker looks for its calls.
ALTER TABLE ledger ADD is_noticed boolean NOT NULL DEFAULT false;
CREATE INDEX ledger_unnoticed ON ledger (started_at) WHERE outcome = 'running' AND NOT is_noticed;

CREATE FUNCTION notice_outcome() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.is_noticed := true;
    RETURN NEW;
END $$;
CREATE TRIGGER notice_outcome BEFORE INSERT OR UPDATE OF outcome ON ledger FOR EACH ROW
WHEN (NEW.outcome = 'unknown') EXECUTE FUNCTION notice_outcome();

CREATE FUNCTION report_outcome() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF TG_OP = 'INSERT' OR NOT OLD.is_noticed THEN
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
CREATE TRIGGER report_outcome AFTER INSERT OR UPDATE ON ledger FOR EACH ROW
WHEN (NEW.is_noticed) EXECUTE FUNCTION report_outcome();

CREATE FUNCTION report_failed_run() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    PERFORM add_event(
        'run.failed', NEW.user_id, NEW.thread_id, json_build_object('run_id', NEW.id, 'error', NEW.error->>'error'),
        jsonb_build_object('message', left(NEW.error->>'message', 2000))
    );
    RETURN NULL;
END $$;
CREATE TRIGGER report_failed_run AFTER UPDATE OF status ON runs FOR EACH ROW
WHEN (NEW.status = 'error' AND OLD.status <> 'error') EXECUTE FUNCTION report_failed_run();

-- The SDK's `webhook=`, as `url` and `host`. It moves to a delivery when the run ends.
ALTER TABLE runs ADD webhook jsonb;

CREATE FUNCTION add_run_webhook(run runs, final_status text) RETURNS void LANGUAGE sql SET search_path = treadle AS $$
    INSERT INTO webhook_deliveries (event, user_id, thread_id, agent, url, host, data, words)
    VALUES (
        'run.ended', run.user_id, run.thread_id, run.agent, run.webhook->>'url', run.webhook->>'host',
        json_build_object(
            'run_id', run.id, 'assistant_id', coalesce(run.assistant_id, run.agent), 'status', final_status,
            'created_at', run.created_at, 'updated_at', run.updated_at, 'run_started_at', run.started_at,
            'run_ended_at', clock_timestamp(), 'multitask_strategy', run.strategy, 'error', run.error,
            'kwargs', json_build_object('stream_mode', run.modes), 'key_id', run.key_id
        ),
        jsonb_build_object('metadata', run.metadata, 'checkpoint_id', run.checkpoint_id)
    )
$$;

-- A run that is given up ends at once, although it keeps its job. One that is cancelled before it starts sends nothing.
CREATE FUNCTION report_ended_run() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF NEW.status <> 'interrupted' OR NEW.started_at IS NOT NULL THEN
        PERFORM add_run_webhook(NEW, NEW.status);
    END IF;
    NEW.webhook := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER report_ended_run BEFORE INSERT OR UPDATE OF status, job_id ON runs FOR EACH ROW
WHEN (
    NEW.webhook IS NOT NULL AND (NEW.status = 'error' OR (NEW.status IN ('success', 'interrupted') AND NEW.job_id IS NULL))
) EXECUTE FUNCTION report_ended_run();

CREATE FUNCTION report_rolled_back_run() RETURNS trigger LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF EXISTS (SELECT FROM threads WHERE id = OLD.thread_id) THEN
        PERFORM add_run_webhook(OLD, 'rollback');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER report_rolled_back_run AFTER DELETE ON runs FOR EACH ROW
WHEN (OLD.webhook IS NOT NULL AND OLD.cancel = 'rollback' AND OLD.started_at IS NOT NULL)
EXECUTE FUNCTION report_rolled_back_run();
