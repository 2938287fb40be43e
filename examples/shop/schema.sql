CREATE SCHEMA IF NOT EXISTS shop;

-- One row for each variant. The variants of one product share its product_id.
CREATE TABLE shop.items (
    item_id text PRIMARY KEY,
    product_id text NOT NULL,
    name text NOT NULL,
    category text NOT NULL,
    options json NOT NULL,  -- not jsonb, which would reorder them
    price numeric(12, 2) NOT NULL CHECK (price >= 0),
    available boolean NOT NULL,
    search_text text NOT NULL
);

CREATE TABLE shop.customers (
    user_id text PRIMARY KEY,  -- Treadle's Context.user_id
    name text NOT NULL,
    email text NOT NULL,
    address jsonb NOT NULL,
    tags text[] NOT NULL
);
CREATE UNIQUE INDEX ON shop.customers (lower(email));

CREATE TABLE shop.payment_methods (
    user_id text REFERENCES shop.customers,
    method_id text,
    kind text NOT NULL CHECK (kind IN ('gift_card', 'credit_card', 'paypal')),
    label text NOT NULL,
    -- The tools refuse an overdraft in words. This holds for every other writer too.
    balance numeric(14, 2) CHECK (balance >= 0),
    PRIMARY KEY (user_id, method_id),
    CHECK ((kind = 'gift_card') = (balance IS NOT NULL))
);

CREATE TABLE shop.orders (
    order_id text PRIMARY KEY,
    user_id text NOT NULL REFERENCES shop.customers,
    status text NOT NULL,
    address jsonb NOT NULL,
    paid_with text NOT NULL,
    tracking text[] NOT NULL,
    cancel_reason text,
    -- Once a return or an exchange arrives, the customer pays `due` by this method, or is refunded if it is negative.
    settle_with text,
    due numeric(14, 2),
    FOREIGN KEY (user_id, paid_with) REFERENCES shop.payment_methods,
    FOREIGN KEY (user_id, settle_with) REFERENCES shop.payment_methods
);
CREATE INDEX ON shop.orders (user_id);
CREATE SEQUENCE shop.order_numbers START 1001;

-- A line copies its item, so that a new catalogue does not rewrite what was bought.
CREATE TABLE shop.order_lines (
    order_id text REFERENCES shop.orders,
    position integer,
    item_id text NOT NULL,
    product_id text NOT NULL,
    name text NOT NULL,
    options json NOT NULL,
    price numeric(12, 2) NOT NULL,
    returned boolean NOT NULL,
    exchanged_for text REFERENCES shop.items,
    PRIMARY KEY (order_id, position)
);

-- Only ever added to. A charge is positive, and a refund negative.
CREATE TABLE shop.payments (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_id text NOT NULL REFERENCES shop.orders,
    method_id text NOT NULL,
    amount numeric(14, 2) NOT NULL
);
CREATE INDEX ON shop.payments (order_id);

-- Mail to send. It is written in the transaction that causes it, so it is queued exactly once.
CREATE TABLE shop.outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    user_id text NOT NULL,
    recipient text NOT NULL CHECK (recipient IN ('customer', 'staff')),
    body text NOT NULL,
    queued_at timestamptz NOT NULL DEFAULT now()
);
