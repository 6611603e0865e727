CREATE FUNCTION saga.now() RETURNS timestamptz
AS 'MODULE_PATHNAME', 'saga_now' LANGUAGE c STABLE PARALLEL RESTRICTED;

CREATE FUNCTION saga.effect_id(saga_id text, token bigint, step_number int, step text) RETURNS text
AS 'MODULE_PATHNAME', 'saga_effect_id' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Reads saga.saga.steps, up to the last step that anything has happened to. A lease that is still
-- running may be missing from the counts: then saga.outbox has a higher attempt.
CREATE FUNCTION saga.step_states(steps bytea)
RETURNS TABLE (step_number int, status text, succeeded boolean,
               issued_version bigint, attempt int, executions int,
               undo_issued_version bigint, undo_attempt int, undo_executions int)
AS 'MODULE_PATHNAME', 'saga_step_states' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 5;

-- Reads saga.history.step_changes: the steps whose status that version changed.
CREATE FUNCTION saga.step_changes(step_changes bytea) RETURNS TABLE (step_number int, status text)
AS 'MODULE_PATHNAME', 'saga_step_changes' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 2;

CREATE FUNCTION saga.catalog_changed() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_catalog_changed' LANGUAGE c;

CREATE FUNCTION saga.guard_write() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_guard_write' LANGUAGE c;

CREATE FUNCTION saga.guard_transition() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_guard_transition' LANGUAGE c;

CREATE TRIGGER catalog_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON saga.definition
FOR EACH STATEMENT EXECUTE FUNCTION saga.catalog_changed();

CREATE TRIGGER catalog_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON saga.paused_queue
FOR EACH STATEMENT EXECUTE FUNCTION saga.catalog_changed();

CREATE TRIGGER guard_transition BEFORE UPDATE ON saga.saga
FOR EACH ROW EXECUTE FUNCTION saga.guard_transition();

-- INSERT stays open, because a restore is made of inserts.
DO $$
DECLARE
    guarded text;
BEGIN
    FOREACH guarded IN ARRAY ARRAY['definition', 'step', 'saga', 'history', 'payload', 'outbox',
                                   'report_inbox', 'review_case', 'stock', 'hold'] LOOP
        EXECUTE pg_catalog.format('CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.%I '
                                  'FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write()', guarded);
    END LOOP;
END $$;
