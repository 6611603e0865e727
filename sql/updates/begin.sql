-- Waits for the calls that are under way, and keeps new ones out until the update commits. Calls take
-- these locks in any order, so the first tries may end in a deadlock.
SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
    relations text := (
        SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY c.relname <> 'definition', c.relname <> 'saga', c.relkind)
        FROM pg_extension e
        JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e'
        JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
        WHERE e.extname = 'saga_ext' AND c.relkind IN ('r', 'v'));
BEGIN
    LOOP
        BEGIN
            EXECUTE format('LOCK %s IN ACCESS EXCLUSIVE MODE', relations);
            EXIT;
        EXCEPTION WHEN deadlock_detected THEN
            CONTINUE;
        END;
    END LOOP;
END $$;

-- For saga.seal_privileges(), which warns of what roles lose on these.
SELECT set_config('saga_update.earlier_objects', array_agg(d.objid)::text, true)
FROM pg_extension e JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid
WHERE e.extname = 'saga_ext';
SET LOCAL search_path = @extschema@, pg_temp;

