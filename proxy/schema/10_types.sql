-- Nothing here has rights of its own. A call needs USAGE on the foreign server saga_shards and
-- a user mapping, and then each shard decides what the mapped role may do.
CREATE SCHEMA saga_proxy;
COMMENT ON SCHEMA saga_proxy IS 'Private functions of saga_proxy. Use the saga_* functions and views.';
GRANT USAGE ON SCHEMA saga_proxy TO PUBLIC;

CREATE TYPE saga_result AS (
    saga_id text, disposition text, status text, state text, reason text, version bigint
);

-- The columns of each of a shard's views. api/20_views.sql makes the functions that fetch them.

CREATE TYPE saga_proxy.saga_instances AS (
    saga_id text, definition text, definition_version int, status text, state text, user_status text,
    reason text, version bigint, started_at timestamptz, updated_at timestamptz, finished_at timestamptz,
    deadline timestamptz, owner text, finished boolean, state_since timestamptz, reference text,
    parent_id text, parent_step text, labels jsonb, amount bigint, currency text
);

CREATE TYPE saga_proxy.saga_steps AS (
    saga_id text, definition text, step text, step_number int, kind text, branch_of text, pivot boolean,
    status text, succeeded boolean, effect_id text, executions int, lookups int, undo_executions int,
    undo_lookups int, issued_at timestamptz, last_attempt_at timestamptz, last_worker text
);

CREATE TYPE saga_proxy.saga_history AS (
    saga_id text, version bigint, occurred_at timestamptz, event text, command text, attempt bigint, mode text,
    disposition text, status text, state text, reason text, owner text, actor text, worker text,
    claimed_at timestamptz, definition text, definition_version int
);

CREATE TYPE saga_proxy.saga_data AS (
    saga_id text, version bigint, command text, kind text, data jsonb
);

CREATE TYPE saga_proxy.saga_outbox AS (
    saga_id text, command text, definition text, step text, undo boolean, queue text, mode text, attempt bigint,
    due_at timestamptz, claimed_at timestamptz, worker text, paused boolean
);

CREATE TYPE saga_proxy.saga_inbox AS (
    saga_id text, consumer text, event_id text, received_at timestamptz
);

CREATE TYPE saga_proxy.saga_cases AS (
    saga_id text, command text, kind text, opened_at timestamptz, owner text, closed_at timestamptz,
    resolution text, closed_by text, opened_version bigint, closed_version bigint, definition text, status text,
    version bigint
);

CREATE TYPE saga_proxy.saga_holds AS (
    hold_id text, saga_id text, status text, generation bigint, expires_at timestamptz, items jsonb,
    updated_at timestamptz
);

CREATE TYPE saga_proxy.saga_overdue AS (
    saga_id text, definition text, step text, status text, state text, owner text, since timestamptz,
    stale_after_seconds float8, overdue_seconds float8
);

CREATE TYPE saga_proxy.saga_stock AS (
    sku text, available bigint, reserved bigint, confirmed bigint, short bigint
);

CREATE TYPE saga_proxy.saga_definitions AS (
    name text, version int, definition jsonb, running bigint, defined_at timestamptz, defined_by text,
    runs_as text
);

CREATE TYPE saga_proxy.saga_backlog AS (
    definition text, status text, state text, sagas bigint, oldest_seconds float8, oldest_since timestamptz
);

CREATE TYPE saga_proxy.saga_effects AS (
    definition text, step text, day date, sagas bigint, executions bigint, lookups bigint, effects bigint,
    rejections bigint, unknowns bigint, late_effects bigint, undo_executions bigint, undos bigint,
    answered bigint, avg_seconds float8, p95_seconds float8, max_seconds float8,
    avg_queue_seconds float8, p95_queue_seconds float8, avg_provider_seconds float8, p95_provider_seconds float8
);

