-- Opens each new view to PUBLIC, as functions are. An older view keeps the privileges that it has by now.
DO $$
DECLARE
    new_view text;
BEGIN
    FOR new_view IN
        SELECT o.identity
        FROM pg_catalog.pg_extension e
        JOIN pg_catalog.pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
        CROSS JOIN pg_catalog.pg_identify_object(d.classid, d.objid, 0) o
        WHERE e.extname = 'saga_proxy' AND o.type = 'view'
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_init_privs i WHERE (i.classoid, i.objoid) = (d.classid, d.objid))
    LOOP
        EXECUTE pg_catalog.format('GRANT SELECT ON %s TO PUBLIC', new_view);
    END LOOP;
END $$;

