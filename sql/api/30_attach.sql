-- An attachment has no row of ours. Its triggers are the record, so it follows its table
-- through a rename, a dump or a drop.
CREATE FUNCTION saga.attached_row() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_attached_row' LANGUAGE c;

CREATE FUNCTION saga.attached_statement() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_attached_statement' LANGUAGE c;

CREATE FUNCTION saga.attached_partition() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_attached_partition' LANGUAGE c;

-- Each attached table, but not its partitions. A trigger's first argument is the definition.
CREATE VIEW saga.attachment AS
SELECT t.tgrelid AS relation,
       convert_from(substr(t.tgargs, 1, position('\x00'::bytea IN t.tgargs) - 1), getdatabaseencoding()) COLLATE "C" AS definition,
       count(*) = 4 AND bool_and(t.tgenabled IN ('O', 'A')) AS is_whole
FROM pg_catalog.pg_depend d
JOIN pg_catalog.pg_trigger t ON d.classid = 'pg_catalog.pg_trigger'::regclass AND t.oid = d.objid
WHERE d.refclassid = 'pg_catalog.pg_proc'::regclass AND t.tgparentid = 0 AND t.tgnargs > 0
  AND d.refobjid IN (SELECT oid FROM pg_catalog.pg_proc WHERE proname IN ('attached_row', 'attached_statement')
                     AND pronamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = 'saga'))
GROUP BY 1, 2;

-- Of the unfinished sagas and the last 1,000 to finish, those whose row shows another state.
CREATE FUNCTION saga.stale_rows(relation oid, definition text) RETURNS SETOF text
AS 'MODULE_PATHNAME', 'saga_stale_rows' LANGUAGE c STRICT;

-- PostgreSQL copies only row triggers to a partition, and only for an owner who may execute their function.
CREATE FUNCTION saga.tend_partitions() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    row_function CONSTANT oid := 'saga.attached_row()'::regprocedure;
    guard_function CONSTANT oid := 'saga.attached_partition()'::regprocedure;
    statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT EXECUTE ON FUNCTION saga.attached_row() TO %s', c.relowner::regrole)
        FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
        WHERE t.tgfoid = row_function AND c.relkind = 'p'
          AND NOT has_function_privilege(c.relowner, row_function, 'EXECUTE')
        UNION
        SELECT format('CREATE OR REPLACE TRIGGER saga_truncate BEFORE TRUNCATE ON %s '
                      'EXECUTE FUNCTION saga.attached_partition()', t.tgrelid::regclass)
        FROM pg_trigger t
        WHERE t.tgfoid = row_function AND t.tgparentid <> 0
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t.tgrelid AND tgfoid = guard_function)
          AND NOT EXISTS (SELECT FROM pg_foreign_table WHERE ftrelid = t.tgrelid)
        UNION
        SELECT format('DROP TRIGGER %I ON %s', t.tgname, t.tgrelid::regclass)
        FROM pg_trigger t
        WHERE t.tgfoid = guard_function
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t.tgrelid AND tgfoid = row_function)
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

CREATE FUNCTION saga_attach(relation regclass, definition text, id_column name, state_column name DEFAULT NULL,
                            states jsonb DEFAULT NULL, id_prefix text DEFAULT '',
                            start_on_insert boolean DEFAULT false, on_write text DEFAULT 'refuse')
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_attach IS 'Ties a table''s rows to the sagas of a definition. A second call replaces the first.';

CREATE FUNCTION saga_detach(relation regclass, definition text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_detach IS 'Unties a table from a definition. Its rows and the sagas stay as they are.';
