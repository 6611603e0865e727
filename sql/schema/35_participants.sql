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
    headers      jsonb,
    is_deep      boolean NOT NULL DEFAULT false -- its key had a backlog when it came; see src/storage/event_backlog.c
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
-- The predicates always hold. They keep a look-up by id that was planned on an empty table from reading all of an index.
CREATE INDEX event_of_topic ON saga.event (topic, is_deep, id) WHERE topic IS NOT NULL;
CREATE INDEX event_of_key ON saga.event (key, topic, id) WHERE key IS NOT NULL;
CREATE INDEX event_deep ON saga.event (topic, key, id) WHERE is_deep;

CREATE FUNCTION saga.mark_deep_event() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_mark_deep_event' LANGUAGE c;

CREATE TRIGGER mark_deep_event BEFORE INSERT ON saga.event
FOR EACH ROW EXECUTE FUNCTION saga.mark_deep_event();

CREATE TABLE saga.consumer_inbox (
    consumer    text COLLATE "C" NOT NULL,
    event_id    text COLLATE "C" NOT NULL,
    received_at timestamptz NOT NULL,
    PRIMARY KEY (consumer, event_id)
);
CREATE INDEX consumer_inbox_age ON saga.consumer_inbox (received_at);
