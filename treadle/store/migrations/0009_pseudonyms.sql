-- The key of the digest by which a model's provider knows each user. It has one row, and never leaves Treadle.
CREATE TABLE pseudonym_key (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    key bytea NOT NULL
);

INSERT INTO pseudonym_key (key) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
