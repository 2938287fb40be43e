-- A timer is a schedule that a user has set: a reminder, a scheduled message, a cron or a delayed run.
ALTER TABLE schedules
    -- Null while a cron is disabled, or has ended.
    ALTER due_at DROP NOT NULL,
    -- The time that the user asked for. Unlike `due_at`, it moves only when the timer fires or is changed.
    ADD planned_at timestamptz,
    -- A scheduled message, as its graph takes it.
    ADD input bytea,
    ADD created_at timestamptz NOT NULL DEFAULT now(),
    ADD updated_at timestamptz NOT NULL DEFAULT now();

-- A timer waits for the end of its thread's pause, even if the thread has never had an update.
CREATE TRIGGER wake_timers AFTER UPDATE OF status ON threads FOR EACH ROW
WHEN (OLD.status = 'interrupted' AND NEW.status <> 'interrupted') EXECUTE FUNCTION wake_schedules();

-- A delayed run has no job until it is due, so no worker can take it, and its thread is not busy.
CREATE INDEX runs_delayed ON runs (user_id) WHERE status = 'pending' AND job_id IS NULL;
