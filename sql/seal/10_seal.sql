-- For each new object: marks a table or sequence for pg_dump, and takes back what PostgreSQL grants to PUBLIC by default.
DO $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT d.objid, o.type, o.identity
        FROM pg_catalog.pg_depend d
        JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'saga_ext'
        CROSS JOIN pg_catalog.pg_identify_object(d.classid, d.objid, 0) o
        WHERE d.refclassid = 'pg_catalog.pg_extension'::pg_catalog.regclass AND d.deptype = 'e'
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_init_privs i WHERE (i.classoid, i.objoid) = (d.classid, d.objid))
        ORDER BY o.identity
    LOOP
        IF member.type IN ('function', 'procedure') THEN
            EXECUTE pg_catalog.format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', member.identity);
        ELSIF member.type IN ('table', 'view', 'sequence') THEN
            EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM PUBLIC', member.identity);
        END IF;
        -- A sweep may run between a restore's CREATE EXTENSION and its COPY, and write last_sweep.
        IF member.type IN ('table', 'sequence') AND member.identity <> 'saga.last_sweep' THEN
            PERFORM pg_catalog.pg_extension_config_dump(member.objid, '');
        END IF;
    END LOOP;
END $$;

-- Fires catalog_changed, so that a session with an older library checks the version again.
INSERT INTO saga.definition SELECT * FROM saga.definition WHERE false;
