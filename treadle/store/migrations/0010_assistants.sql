ALTER TABLE threads
    -- True for a thread that a server of several graphs made, until its first run or write. Its `agent` is that
    -- server's first meanwhile, and a run of any of the server's graphs may still take it.
    ADD awaits_graph boolean NOT NULL DEFAULT false,
    -- The assistant of its latest run. Null stands for the graph's default.
    ADD assistant_id text,
    -- How long the thread may be idle before its earlier checkpoints are deleted. It has this or `ttl`, never both.
    ADD prune_after interval,
    ADD pruned_at timestamptz;
CREATE INDEX threads_to_prune ON threads (id) WHERE prune_after IS NOT NULL;

ALTER TABLE runs
    -- The caller's own assistant. Null stands for the graph's default.
    ADD assistant_id text,
    -- What an @auth.authenticate function returned. It may hold secrets, so it is kept no longer than `request`.
    ADD auth_user jsonb;

CREATE FUNCTION forget_auth_user() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.auth_user := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER forget_auth_user BEFORE UPDATE OF request ON runs FOR EACH ROW
WHEN (NEW.request IS NULL AND NEW.auth_user IS NOT NULL) EXECUTE FUNCTION forget_auth_user();

-- Whoever takes the lease may write state, even if it is a process that does not know the column.
CREATE FUNCTION keep_graph() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.awaits_graph := false;
    RETURN NEW;
END $$;
CREATE TRIGGER keep_graph BEFORE UPDATE OF lease ON threads FOR EACH ROW
WHEN (NEW.awaits_graph AND NEW.lease IS NOT NULL) EXECUTE FUNCTION keep_graph();

-- A run that a server of release 0.1.0 accepts settles its thread's graph too.
CREATE OR REPLACE FUNCTION inherit_agent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE treadle.threads SET awaits_graph = false WHERE id = NEW.thread_id AND awaits_graph;
    NEW.agent := (SELECT agent FROM treadle.threads WHERE id = NEW.thread_id);
    RETURN NEW;
END $$;

-- A worker of release 0.1.0 would run these without their user's fields, so they are kept out of its reach too.
CREATE TRIGGER reserve_job_for_user AFTER INSERT OR UPDATE OF job_id ON runs FOR EACH ROW
WHEN (NEW.agent = 'agent' AND NEW.auth_user IS NOT NULL AND NEW.job_id IS NOT NULL) EXECUTE FUNCTION reserve_job();

CREATE TABLE assistants (
    user_id text NOT NULL,
    assistant_id text NOT NULL,
    -- The version that runs get, which need not be the newest.
    version integer NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, assistant_id)
);

CREATE TABLE assistant_versions (
    user_id text NOT NULL,
    assistant_id text NOT NULL,
    version integer NOT NULL,
    -- This tells a write that is tried again, after a broken connection, from a new one.
    change_id uuid NOT NULL,
    graph_id text NOT NULL,
    name text NOT NULL,
    description text,
    config jsonb NOT NULL,
    context jsonb NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, assistant_id, version),
    FOREIGN KEY (user_id, assistant_id) REFERENCES assistants ON DELETE CASCADE
);
