-- Search by meaning. Nothing here needs pgvector: the column `embedding` is added when a model is first used.

-- The paths that a put asked to have embedded. Null means the default ones, and an empty array none.
ALTER TABLE store ADD COLUMN index_fields text[];

-- One way of embedding one kind of text. While a deploy changes the model, there are two for that kind.
CREATE TABLE embedding_spaces (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Of the kind, the model and all else that decides what a text's vectors are.
    digest text NOT NULL UNIQUE,
    kind text NOT NULL CHECK (kind IN ('knowledge', 'store')),
    model text NOT NULL,
    dimensions integer NOT NULL,
    -- The model's cosine between texts that have nothing in common.
    unrelated real NOT NULL
);

-- One version of a document, a memory or a Store item in one space, and the work that is left on it.
-- Triggers and cascades keep these rows, so they are right whichever process or release writes the texts.
-- `space_id` is no foreign key, so that dropping a space can neither hold up nor fail such a write.
CREATE TABLE embedding_entries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    space_id integer NOT NULL,
    -- The user's id, or for an item the first label of its prefix.
    owner text NOT NULL,
    document_id bigint REFERENCES knowledge_documents ON DELETE CASCADE,
    memory_id text,
    prefix text,
    key text,
    -- In passages. A memory or an item is one.
    total integer NOT NULL DEFAULT 1,
    done integer NOT NULL DEFAULT 0,
    -- It is later than now while someone works on the entry, and after a failure.
    due_at timestamptz NOT NULL DEFAULT now(),
    failures integer NOT NULL DEFAULT 0,
    error text,
    FOREIGN KEY (owner, memory_id) REFERENCES memories ON DELETE CASCADE ON UPDATE CASCADE,
    FOREIGN KEY (prefix, key) REFERENCES store ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX embedding_entries_of_documents ON embedding_entries (document_id) WHERE document_id IS NOT NULL;
CREATE INDEX embedding_entries_of_memories ON embedding_entries (owner, memory_id) WHERE memory_id IS NOT NULL;
CREATE INDEX embedding_entries_of_items ON embedding_entries (prefix, key) WHERE prefix IS NOT NULL;
CREATE INDEX embedding_entries_of_owners ON embedding_entries (owner, space_id) WHERE document_id IS NOT NULL;
CREATE INDEX embedding_entries_waiting ON embedding_entries (space_id, owner, id) WHERE done < total;

-- The vector of one piece of a passage.
CREATE TABLE embedding_vectors (
    entry_id bigint NOT NULL REFERENCES embedding_entries ON DELETE CASCADE,
    position integer NOT NULL,
    piece integer NOT NULL,
    -- The space, if the document is shared. Only such vectors are in an approximate index, so no scan of one filters.
    shared_in integer,
    PRIMARY KEY (entry_id, position, piece)
) WITH (toast_tuple_target = 8160);

CREATE FUNCTION enter_document() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO treadle.embedding_entries (space_id, owner, document_id, total)
    SELECT id, NEW.user_id, NEW.id, NEW.passages FROM treadle.embedding_spaces WHERE kind = 'knowledge';
    RETURN NULL;
END $$;
CREATE TRIGGER enter_document AFTER INSERT ON knowledge_documents FOR EACH ROW EXECUTE FUNCTION enter_document();

-- A changed text gets a new entry, so a vector that is still being made of the old text finds none to belong to.
CREATE FUNCTION enter_memory() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        DELETE FROM treadle.embedding_entries WHERE owner = NEW.user_id AND memory_id = NEW.id;
    END IF;
    INSERT INTO treadle.embedding_entries (space_id, owner, memory_id)
    SELECT id, NEW.user_id, NEW.id FROM treadle.embedding_spaces WHERE kind = 'knowledge';
    RETURN NULL;
END $$;
CREATE TRIGGER enter_memory AFTER INSERT OR UPDATE OF text ON memories FOR EACH ROW EXECUTE FUNCTION enter_memory();

CREATE FUNCTION enter_item() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        DELETE FROM treadle.embedding_entries WHERE prefix = NEW.prefix AND key = NEW.key;
    END IF;
    INSERT INTO treadle.embedding_entries (space_id, owner, prefix, key)
    SELECT id, split_part(NEW.prefix, '.', 1), NEW.prefix, NEW.key FROM treadle.embedding_spaces
    WHERE kind = 'store' AND NEW.index_fields IS DISTINCT FROM '{}';
    RETURN NULL;
END $$;
CREATE TRIGGER enter_new_item AFTER INSERT ON store FOR EACH ROW EXECUTE FUNCTION enter_item();
CREATE TRIGGER enter_changed_item AFTER UPDATE OF value, index_fields ON store FOR EACH ROW
WHEN (OLD.value <> NEW.value OR OLD.index_fields IS DISTINCT FROM NEW.index_fields) EXECUTE FUNCTION enter_item();

-- A put's `index` holds for that put alone. It is set after the value, in the same transaction.
CREATE FUNCTION clear_index_fields() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.index_fields := NULL;
    RETURN NEW;
END $$;
CREATE TRIGGER clear_index_fields BEFORE UPDATE OF value ON store FOR EACH ROW
WHEN (OLD.index_fields IS NOT NULL) EXECUTE FUNCTION clear_index_fields();

-- Adds a job for each owner who has work that is due and no job, because the work is new or its job was lost.
CREATE FUNCTION queue_embedding(space integer, task text) RETURNS void LANGUAGE plpgsql SET search_path = treadle AS $$
BEGIN
    IF pg_try_advisory_xact_lock(hashtext('treadle.embedding'), space) THEN
        PERFORM add_side_job(task, owner, owner, NULL, 0) FROM (
            SELECT owner FROM embedding_entries WHERE space_id = space AND done < total AND due_at <= now()
            EXCEPT
            SELECT args->>'subject' FROM procrastinate_jobs WHERE task_name = task AND status IN ('todo', 'doing')
        ) AS unserved;
    END IF;
END $$;
