-- The users who were erased in the last day, so that work which began before that cannot write for them.
CREATE TABLE erasures (
    -- A digest, since the id itself must not remain.
    user_digest bytea PRIMARY KEY,
    erased_at timestamptz NOT NULL
);

-- Whether work that began so many seconds ago may still write for the user. Called in the transaction that writes,
-- which an erasure then waits for. It takes a duration, because a host's time cannot be compared with the database's.
CREATE FUNCTION may_write_for(owner text, seconds double precision) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('treadle.erasure'), hashtext(owner));
    RETURN NOT EXISTS (
        SELECT FROM treadle.erasures
        WHERE user_digest = sha256(convert_to(owner, 'UTF8'))
            AND erased_at > statement_timestamp() - make_interval(secs => seconds)
    );
END $$;
