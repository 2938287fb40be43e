-- Sign-ins to the web chat. A one-time link is a row that has not been opened yet.
CREATE TABLE sessions (
    digest bytea PRIMARY KEY,
    user_id text NOT NULL,
    permissions text[] NOT NULL,
    timezone text NOT NULL,
    -- The key that was exchanged for it, if any. Revoking that ends the session.
    key_id text REFERENCES api_keys ON DELETE CASCADE,
    opened boolean NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX sessions_by_user ON sessions (user_id, expires_at DESC);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
