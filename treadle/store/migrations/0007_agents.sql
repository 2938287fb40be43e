-- Null for what release 0.1.0 stored, or still stores. That belongs to the agent in `first_agent`.
ALTER TABLE threads ADD agent text;
ALTER TABLE runs
    ADD agent text,
    -- The API key that submitted the run, itself or through a session. The run must notice if its row is deleted.
    ADD key_id text;

-- The API key under which the decision was made. An approval counts only while that key does.
ALTER TABLE approvals ADD api_key_id text;

-- The first agent that was served on this database. It has one row at most.
CREATE TABLE first_agent (name text NOT NULL);
CREATE UNIQUE INDEX first_agent_has_one_row ON first_agent ((true));

-- The agents that each worker has. A worker of release 0.1.0 has no row here.
CREATE TABLE worker_agents (
    worker_id bigint NOT NULL REFERENCES procrastinate_workers ON DELETE CASCADE,
    agent text NOT NULL,
    -- These two tell one agent from another that has the same name.
    tools text[] NOT NULL,
    digest text NOT NULL,
    -- How long the worker may be silent. Each agent has its own limits.
    dead_after_seconds float NOT NULL,
    PRIMARY KEY (worker_id, agent)
);

-- A server of release 0.1.0 names no agent, even when it accepts a run on a thread that has one.
CREATE FUNCTION inherit_agent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.agent := (SELECT agent FROM treadle.threads WHERE id = NEW.thread_id);
    RETURN NEW;
END $$;
CREATE TRIGGER inherit_agent BEFORE INSERT ON runs FOR EACH ROW
WHEN (NEW.agent IS NULL) EXECUTE FUNCTION inherit_agent();

-- A worker of release 0.1.0 takes any job of the queue 'treadle', and its sweep puts every new job there. This moves
-- a named agent's job out of its reach, in the transaction that made the job. Raising an error when that worker
-- starts the run would not do: it would delete the job, and the thread's next run would overtake this one.
CREATE FUNCTION reserve_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE treadle.procrastinate_jobs SET queue_name = 'treadle.named' WHERE id = NEW.job_id;
    RETURN NULL;
END $$;
CREATE TRIGGER reserve_job AFTER INSERT OR UPDATE OF job_id ON runs FOR EACH ROW
WHEN (NEW.agent <> 'agent' AND NEW.job_id IS NOT NULL) EXECUTE FUNCTION reserve_job();

CREATE INDEX procrastinate_jobs_by_lock ON procrastinate_jobs (lock);

-- Gives a worker the first job that is next in its thread, is one of its agents', and is not a skipped user's.
-- The settings keep the plan on the indexes: it is made while the queue is empty, and used when the queue is long.
CREATE FUNCTION take_job(worker bigint, agents text[], skipped_users text[]) RETURNS SETOF procrastinate_jobs
LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    UPDATE treadle.procrastinate_jobs SET status = 'doing', worker_id = worker WHERE id = (
        SELECT jobs.id FROM treadle.procrastinate_jobs AS jobs
        WHERE jobs.status = 'todo' AND jobs.queue_name IN ('treadle', 'treadle.named') AND CASE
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
