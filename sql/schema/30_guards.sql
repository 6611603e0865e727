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
