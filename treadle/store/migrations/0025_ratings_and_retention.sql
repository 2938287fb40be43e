-- What a thread's user thinks of one answer in it. It goes with its thread, whichever release deletes that.
CREATE TABLE ratings (
    thread_id text NOT NULL REFERENCES threads ON DELETE CASCADE,
    message_id text NOT NULL,
    user_id text NOT NULL,
    agent text NOT NULL,
    score smallint NOT NULL CHECK (score IN (1, -1)),
    comment text NOT NULL,
    -- When the score or the comment last changed.
    rated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (thread_id, message_id)
);
CREATE INDEX ratings_by_time ON ratings (rated_at);
CREATE INDEX ratings_by_user ON ratings (user_id);
