CREATE TYPE saga_result AS (
    saga_id text, disposition text, status text, state text, reason text, version bigint
);

CREATE TYPE saga_command AS (
    saga_id text, command text, definition text, step text, version bigint, queue text, action text,
    mode text, undo boolean, attempt bigint, effect_id text, idempotency_key text, payload jsonb,
    result jsonb, expires_at timestamptz, meta jsonb, may_retry boolean
);

-- A report's answer, or else a saga_command.
CREATE TYPE saga_exchange_row AS (
    report int, disposition text, status text, state text, reason text,
    saga_id text, command text, definition text, step text, version bigint, queue text, action text,
    mode text, undo boolean, attempt bigint, effect_id text, idempotency_key text, payload jsonb,
    result jsonb, expires_at timestamptz, meta jsonb, may_retry boolean
);

CREATE TYPE saga_hold_result AS (outcome text, generation bigint, expires_at timestamptz);

CREATE TYPE saga.attempt AS (began_at timestamptz, worker text);
