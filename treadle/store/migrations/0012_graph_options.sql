-- What a run asks of its graph beyond `request`: its context, its breakpoints, and the subgraph's checkpoint that it
-- starts from. Every run of a graph that Treadle did not build has it. Like `request`, it goes when the run ends.
ALTER TABLE runs ADD graph_options jsonb;

-- A worker of release 0.1.0 would run past a breakpoint, so such a run is kept out of its reach.
CREATE TRIGGER reserve_job_for_options AFTER INSERT OR UPDATE OF job_id ON runs FOR EACH ROW
WHEN (NEW.agent = 'agent' AND NEW.graph_options IS NOT NULL AND NEW.job_id IS NOT NULL) EXECUTE FUNCTION reserve_job();
