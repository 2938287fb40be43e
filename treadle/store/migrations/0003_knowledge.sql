-- In these tables, the user_id of what everyone may search is '@shared'.

-- One piece of an owner's inverted index. It covers whole documents, and numbers their passages from 0: the slots.
CREATE TABLE knowledge_segments (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_id text NOT NULL,
    -- Two bytes a slot: the passage's length, or 0 once its document is removed.
    lengths bytea NOT NULL,
    -- How many of those are not 0.
    live integer NOT NULL
);
CREATE INDEX knowledge_segments_by_user ON knowledge_segments (user_id);
ALTER TABLE knowledge_segments ALTER lengths SET STORAGE EXTERNAL;

-- A run of a segment's terms, in order. With a row for each term, small files would be mostly row headers.
CREATE TABLE knowledge_blocks (
    segment_id bigint NOT NULL REFERENCES knowledge_segments ON DELETE CASCADE,
    last_term bigint NOT NULL,
    terms bigint[] NOT NULL,
    -- The postings of terms[i] are the bytes from offsets[i] up to offsets[i + 1].
    offsets integer[] NOT NULL,
    postings bytea NOT NULL,
    PRIMARY KEY (segment_id, last_term)
) WITH (toast_tuple_target = 8160);
-- Uncompressed, so that one term is read without the rest.
ALTER TABLE knowledge_blocks
    ALTER terms SET STORAGE PLAIN, ALTER offsets SET STORAGE PLAIN, ALTER postings SET STORAGE EXTERNAL;

CREATE TABLE knowledge_documents (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_id text NOT NULL,
    source text NOT NULL,
    size integer NOT NULL,
    passages integer NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    -- Null only inside a writer's transaction, while the document waits to be indexed.
    segment_id bigint REFERENCES knowledge_segments ON DELETE SET NULL,
    first_slot integer,
    UNIQUE (user_id, source)
);
CREATE INDEX knowledge_documents_by_slot ON knowledge_documents (segment_id, first_slot);

CREATE TABLE knowledge_passages (
    document_id bigint NOT NULL REFERENCES knowledge_documents ON DELETE CASCADE,
    position integer NOT NULL,
    text text NOT NULL,
    page integer,
    heading text,
    PRIMARY KEY (document_id, position)
);

CREATE TABLE memories (
    user_id text NOT NULL,
    id text NOT NULL,
    text text NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (user_id, id)
);

-- Called first in every transaction that writes an owner's documents or memories. Searches never wait for it.
CREATE FUNCTION hold_knowledge(owner text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('treadle.knowledge'), hashtext(owner))
$$;
