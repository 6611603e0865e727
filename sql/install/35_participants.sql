-- What a participant has answered for one effect. Any undo_key bars the effect from starting.
CREATE TABLE saga.effect (
    effect_id       text COLLATE "C" PRIMARY KEY,
    saga_id         text COLLATE "C",
    updated_at      timestamptz NOT NULL,
    idempotency_key text,
    attempt         bigint NOT NULL DEFAULT 0, -- the highest seen; no earlier one may start
    is_running      boolean NOT NULL DEFAULT false,
    outcome         text,
    result          jsonb,
    undo_key        text,
    undo_attempt    bigint NOT NULL DEFAULT 0,
    undo_is_running boolean NOT NULL DEFAULT false,
    undo_outcome    text,
    undo_result     jsonb
) WITH (fillfactor = 80);
CREATE INDEX effect_age ON saga.effect (updated_at);

-- Events that no relay has acknowledged yet. Within a topic and key, ids are in commit order.
CREATE SEQUENCE saga.event_id;
CREATE TABLE saga.event (
    id           bigint PRIMARY KEY,
    emitted_at   timestamptz NOT NULL,
    leased_until timestamptz NOT NULL DEFAULT '-infinity',
    topic        text COLLATE "C" NOT NULL,
    key          text COLLATE "C" NOT NULL,
    payload      jsonb NOT NULL,
    headers      jsonb
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
-- The predicates always hold. They keep a look-up by id that was planned on an empty table from reading all of an index.
CREATE INDEX event_of_topic ON saga.event (topic, id) WHERE topic IS NOT NULL;
CREATE INDEX event_of_key ON saga.event (key, topic, id) WHERE key IS NOT NULL;

CREATE TABLE saga.consumer_inbox (
    consumer    text COLLATE "C" NOT NULL,
    event_id    text COLLATE "C" NOT NULL,
    received_at timestamptz NOT NULL,
    PRIMARY KEY (consumer, event_id)
);
CREATE INDEX consumer_inbox_age ON saga.consumer_inbox (received_at);

CREATE FUNCTION saga_effect_begin(command jsonb, OUT run boolean, OUT outcome text, OUT result jsonb)
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_effect_begin IS 'Tells a participant whether to run a command, or else what to answer.';

CREATE FUNCTION saga_effect_end(command jsonb, outcome text, result jsonb DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_effect_end IS 'Stores a participant''s answer, in the transaction that did the work.';

CREATE FUNCTION saga_emit(topic text, key text, payload jsonb, headers jsonb DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_emit IS 'Puts an event in the outbox. Those of one topic and key leave in commit order.';

CREATE FUNCTION saga_claim_events(topics text[], max_count int DEFAULT 100)
RETURNS TABLE (id bigint, topic text, key text, payload jsonb, headers jsonb)
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 100;
COMMENT ON FUNCTION saga_claim_events IS 'Leases the oldest events of the topics for 30 seconds.';

CREATE FUNCTION saga_ack_events(ids bigint[]) RETURNS int
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_ack_events IS 'Removes delivered events from the outbox, and returns how many.';

CREATE FUNCTION saga_receive(consumer text, event_id text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_receive IS 'True the first time that a consumer sees an event id.';
