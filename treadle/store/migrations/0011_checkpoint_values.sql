-- The large values of a hosted graph's checkpoints and writes, whose rows then hold only an id from here.
-- The chat agent, and so release 0.1.0, never uses this table.
CREATE TABLE checkpoint_values (
    -- A process of that release may still delete a thread, or erase its user, without knowing of these rows.
    thread_id text NOT NULL REFERENCES threads ON DELETE CASCADE,
    id bytea NOT NULL,
    -- The value of the same thread from which `data` is the difference. It is null if `data` is the whole value.
    base_id bytea,
    data bytea NOT NULL,
    PRIMARY KEY (thread_id, id)
);
-- The data is compressed already.
ALTER TABLE checkpoint_values ALTER data SET STORAGE EXTERNAL;

-- What `treadle threads import` has copied. A row outlives its thread or item, so that the next import does not bring
-- back what was deleted or erased. That is why it holds only digests.
CREATE TABLE imports (
    digest bytea PRIMARY KEY,
    -- It changes whenever the original does.
    source_version bytea NOT NULL,
    -- The `updated_at` that the copy was given. If the copy has another, it has been used since.
    updated_at timestamptz NOT NULL
);
