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

-- When the call's arguments, and all that may quote them, were replaced with a note that says so.
ALTER TABLE ledger ADD args_removed_at timestamptz;
ALTER TABLE approvals ADD args_removed_at timestamptz;
CREATE INDEX ledger_with_args ON ledger (started_at) WHERE args_removed_at IS NULL;
CREATE INDEX approvals_with_args ON approvals (asked_at) WHERE args_removed_at IS NULL AND NOT is_in_ledger;

-- No release can claim such a call again, since it could take the note for the arguments. It then answers from the
-- ledger, as it does whenever it loses a claim. An outcome that comes late is recorded, without its words.
CREATE FUNCTION keep_args_removed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.outcome = 'running' THEN
        RETURN NULL;
    END IF;
    NEW.result := NULL;
    NEW.value := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER keep_args_removed BEFORE UPDATE ON ledger FOR EACH ROW
WHEN (OLD.args_removed_at IS NOT NULL) EXECUTE FUNCTION keep_args_removed();

-- A question that is asked anew, or is answered late, has words again, which a later sweep removes.
CREATE FUNCTION note_new_args() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.args_removed_at := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER note_new_args BEFORE UPDATE ON approvals FOR EACH ROW
WHEN (OLD.args_removed_at IS NOT NULL AND OLD.revision <> NEW.revision) EXECUTE FUNCTION note_new_args();

ALTER TABLE attachments
    -- Null once the file has expired. Its row stays with its threads, whose messages still refer to it.
    ALTER data DROP NOT NULL,
    -- When a message last brought it. Where that is not known, `created_at` stands for it.
    ADD sent_at timestamptz;
CREATE INDEX attachments_by_age ON attachments (coalesce(sent_at, created_at)) WHERE data IS NOT NULL;
