-- Each place where this database has run. Its rows are here to tell a copy or a recovery from a restart.
-- Neither table has a key: calls that notice the same thing at once must not wait for each other, and a
-- dump or a publisher brings rows of its own.
CREATE TABLE saga.home (system_id bigint NOT NULL, database_id bigint NOT NULL, timeline bigint NOT NULL);
ALTER TABLE saga.home REPLICA IDENTITY FULL;

INSERT INTO saga.home
SELECT s.system_identifier, d.oid::bigint,
       ('x' || pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_insert_lsn()), 8))::bit(32)::bigint
FROM pg_catalog.pg_control_system() s, pg_catalog.pg_database d
WHERE d.datname = pg_catalog.current_database();

-- The database is inactive while a row has no activated_at.
CREATE TABLE saga.inactivity (
    cause           text NOT NULL, -- 'dump', 'copy', 'recovery' or 'by_hand'
    noticed_at      timestamptz NOT NULL,
    noticed_by      text NOT NULL,
    note            text,
    activated_at    timestamptz,
    activated_by    text,
    activation_note text,
    lost_since      timestamptz -- set with activated_at
);
ALTER TABLE saga.inactivity REPLICA IDENTITY FULL;

CREATE FUNCTION saga.note_restore() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_note_restore' LANGUAGE c;

CREATE FUNCTION saga.note_restore_without_triggers() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'saga_note_restore_without_triggers' LANGUAGE c;

CREATE FUNCTION saga.follow_publisher() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_follow_publisher' LANGUAGE c;

DO $$
DECLARE
    name text;
    changes text;
    drawn text;
BEGIN
    -- A parallel restore loads tables in any order, so each that a sweep or a claim starts from has the trigger.
    FOREACH name IN ARRAY ARRAY['home', 'inactivity', 'last_sweep', 'definition', 'saga', 'hold', 'event'] LOOP
        EXECUTE pg_catalog.format('CREATE TRIGGER note_restore BEFORE INSERT ON saga.%1$I '
                                  'FOR EACH STATEMENT EXECUTE FUNCTION saga.note_restore(); '
                                  'ALTER TABLE saga.%1$I ENABLE ALWAYS TRIGGER note_restore', name);
    END LOOP;

    FOREACH name IN ARRAY ARRAY['home', 'inactivity'] LOOP
        EXECUTE pg_catalog.format('CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.%I '
                                  'FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write()', name);
    END LOOP;

    -- Logical replication carries no sequences, and fires no statement triggers.
    FOR name, changes, drawn IN
        VALUES ('home', 'INSERT', ''),
               ('definition', 'INSERT', 'definition_id, definition_definition_id_seq'),
               ('stock', 'INSERT', 'bucket, stock_bucket_seq'),
               ('hold', 'INSERT OR UPDATE OF generation', 'generation, hold_generation'),
               ('event', 'INSERT OR UPDATE OF id', 'id, event_id')
    LOOP
        EXECUTE pg_catalog.format('CREATE TRIGGER follow_publisher AFTER %2$s ON saga.%1$I '
                                  'FOR EACH ROW EXECUTE FUNCTION saga.follow_publisher(%3$s); '
                                  'ALTER TABLE saga.%1$I ENABLE REPLICA TRIGGER follow_publisher', name, changes, drawn);
    END LOOP;
    FOREACH name IN ARRAY ARRAY['definition', 'paused_queue', 'inactivity'] LOOP
        EXECUTE pg_catalog.format('CREATE TRIGGER catalog_replicated AFTER INSERT OR UPDATE OR DELETE ON saga.%1$I '
                                  'FOR EACH ROW EXECUTE FUNCTION saga.catalog_changed(); '
                                  'ALTER TABLE saga.%1$I ENABLE REPLICA TRIGGER catalog_replicated', name);
    END LOOP;
END $$;

CREATE EVENT TRIGGER saga_before_restoring ON ddl_command_start
WHEN TAG IN ('ALTER TABLE')
EXECUTE FUNCTION saga.note_restore_without_triggers();
ALTER EVENT TRIGGER saga_before_restoring ENABLE ALWAYS;
