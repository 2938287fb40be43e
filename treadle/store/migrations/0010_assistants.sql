ALTER TABLE threads
    -- True for a thread that a server of several graphs made, until its first run or write. Its `agent` is that
    -- server's first meanwhile, and a run of any of the server's graphs may still take it.
    ADD awaits_graph boolean NOT NULL DEFAULT false,
    -- The assistant of its latest run. Null stands for the graph's default.
    ADD assistant_id text;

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
