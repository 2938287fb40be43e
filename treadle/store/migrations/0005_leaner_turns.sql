-- Each repeats the first column of its table's primary key.
DROP INDEX checkpoints_thread_id_idx, checkpoint_blobs_thread_id_idx, checkpoint_writes_thread_id_idx;

-- A job is deleted as it ends, and its events with it, so no one could ever read them.
DROP TRIGGER procrastinate_trigger_status_events_insert_v1 ON procrastinate_jobs;
DROP TRIGGER procrastinate_trigger_status_events_update_v1 ON procrastinate_jobs;

-- Partial, since every turn updates its thread's row, and most threads have no metadata.
CREATE INDEX threads_by_metadata ON threads USING gin (metadata jsonb_path_ops) WHERE metadata <> '{}';
