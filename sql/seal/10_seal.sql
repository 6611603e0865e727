SET LOCAL search_path = pg_catalog, pg_temp;

-- Marks every table and sequence for pg_dump. One call a statement, or only the last is kept.
DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT c.oid
        FROM saga.member m JOIN pg_class c ON m.classid = 'pg_class'::regclass AND c.oid = m.objid
        WHERE c.relkind IN ('r', 'S')
        ORDER BY m.name
    LOOP
        PERFORM pg_extension_config_dump(relation, '');
    END LOOP;
END $$;

SELECT saga.seal_privileges();

-- Fires catalog_changed, so that a session with an older library checks the version again.
INSERT INTO saga.definition SELECT * FROM saga.definition WHERE false;
