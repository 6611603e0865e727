ALTER TYPE saga_command ADD ATTRIBUTE may_retry boolean;

ALTER TABLE saga.outbox ADD may_retry boolean NOT NULL DEFAULT false, ADD definition_id int, ADD payload_key int;

ALTER TABLE saga.payload ADD key_number int NOT NULL DEFAULT 0, DROP CONSTRAINT payload_pkey,
                         ADD PRIMARY KEY (saga_id, step_number, key_number, version);

ALTER TABLE saga.definition ADD children int[];
CREATE INDEX definition_of_parent ON saga.definition (definition_id) WHERE children IS NOT NULL;

-- A report's answer, or else a saga_command.
CREATE TYPE saga_exchange_row AS (
    report int, disposition text, status text, state text, reason text,
    saga_id text, command text, definition text, step text, version bigint, queue text, action text,
    mode text, undo boolean, attempt bigint, effect_id text, idempotency_key text, payload jsonb,
    result jsonb, expires_at timestamptz, meta jsonb, may_retry boolean
);

ALTER TABLE saga.saga SET (fillfactor = 30);
