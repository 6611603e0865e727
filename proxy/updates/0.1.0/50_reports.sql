CREATE TYPE saga_proxy.saga_money_at_risk AS (
    saga_id text, root_id text, definition text, situation text, amount bigint, currency text, labels jsonb,
    since timestamptz
);

CREATE TYPE saga_proxy.saga_completion AS (
    definition text, day date, labels jsonb, is_child boolean, started bigint, completed bigint, cancelled bigint,
    unfinished bigint
);

CREATE TYPE saga_proxy.saga_funnel AS (
    definition text, day date, labels jsonb, is_child boolean, step text, step_number int, started bigint,
    reached bigint, passed bigint, cancelled bigint
);
