-- The time of the latest news that the thread's user has seen. What is older than this migration counts as seen.
ALTER TABLE threads ADD read_at timestamptz NOT NULL DEFAULT now();
