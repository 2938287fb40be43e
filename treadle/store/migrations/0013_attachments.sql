-- A file that a user has attached to a message. It is stored once for that user, however many messages have it.
CREATE TABLE attachments (
    user_id text NOT NULL,
    -- A digest of its type and its bytes.
    id text NOT NULL,
    media_type text NOT NULL,
    size integer NOT NULL,
    data bytea NOT NULL,
    -- An image has these two, as JPEG with no metadata, and a document has `text`.
    scaled bytea,
    thumbnail bytea,
    text text,
    -- Set by an upload, and cleared when a message brings it. Until then it is kept, even if no thread has it.
    unsent_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, id)
);
-- Most files are compressed already, and a part of one that is not compressed again can be read by itself.
ALTER TABLE attachments ALTER data SET STORAGE EXTERNAL, ALTER scaled SET STORAGE EXTERNAL;
CREATE INDEX attachments_unsent ON attachments (unsent_until) WHERE unsent_until IS NOT NULL;

CREATE TABLE thread_attachments (
    thread_id text NOT NULL REFERENCES threads ON DELETE CASCADE,
    user_id text NOT NULL,
    attachment_id text NOT NULL,
    PRIMARY KEY (thread_id, attachment_id),
    FOREIGN KEY (user_id, attachment_id) REFERENCES attachments ON DELETE CASCADE
);
CREATE INDEX thread_attachments_by_file ON thread_attachments (user_id, attachment_id);

-- A file goes with its last thread, even if that is deleted by a process that does not know these tables.
CREATE FUNCTION delete_unused_attachment() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- The lock comes first, so that the second statement sees any link that was being added or removed.
    PERFORM FROM treadle.attachments WHERE user_id = OLD.user_id AND id = OLD.attachment_id FOR UPDATE;
    DELETE FROM treadle.attachments
    WHERE user_id = OLD.user_id AND id = OLD.attachment_id AND coalesce(unsent_until < now(), true) AND NOT EXISTS (
        SELECT FROM treadle.thread_attachments WHERE user_id = OLD.user_id AND attachment_id = OLD.attachment_id
    );
    RETURN NULL;
END $$;
CREATE TRIGGER delete_unused_attachment AFTER DELETE ON thread_attachments FOR EACH ROW
EXECUTE FUNCTION delete_unused_attachment();
