-- The parts of a row of `usage`, by agent and model, with what they cost when they were spent.
-- What a row of `usage` has beyond its parts was stored by an earlier release, and its cost is unknown.
-- The foreign key lets such a release erase a user's parts too.
CREATE TABLE model_usage (
    user_id text NOT NULL,
    day date NOT NULL,
    agent text NOT NULL,
    model text NOT NULL,
    currency text NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    unpriced_requests bigint NOT NULL,
    cost numeric NOT NULL,  -- of the requests that had a price
    PRIMARY KEY (user_id, day, agent, model, currency),
    FOREIGN KEY (user_id, day) REFERENCES usage ON DELETE CASCADE
);
CREATE INDEX model_usage_by_day ON model_usage (day);
CREATE INDEX usage_by_day ON usage (day);
