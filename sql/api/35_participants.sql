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
