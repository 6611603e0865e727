
-- A function in the form BEGIN ATOMIC has its * spelt out, so it breaks if it returns a type of ours that has
-- gained columns. This gives its last statement a NULL for each of those.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL check_function_bodies = on;
DO $$
DECLARE
    caller record;
    head   text;
    last   text;
    nulls  text;
    added  text;
BEGIN
    FOR caller IN
        SELECT f.oid::regprocedure AS name, t.typrelid, pg_get_functiondef(f.oid) AS source,
               -- Parsing a constant of a user's type could run that user's code as this superuser.
               NOT EXISTS (SELECT FROM pg_depend d JOIN pg_type used ON used.oid = d.refobjid
                           JOIN pg_roles owner ON owner.oid = used.typowner
                           WHERE (d.classid, d.objid, d.refclassid) = (f.tableoid, f.oid, used.tableoid)
                             AND NOT owner.rolsuper) AS is_safe
        FROM pg_proc f
        JOIN pg_type t ON t.oid = f.prorettype AND t.typtype = 'c'
        WHERE f.prosqlbody IS NOT NULL
          AND EXISTS (SELECT FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid AND d.deptype = 'e'
                      WHERE e.extname = 'saga_ext'
                        AND (d.classid, d.objid) IN ((t.tableoid, t.oid), ('pg_class'::regclass, t.typrelid)))
          AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (f.tableoid, f.oid, 'e'))
    LOOP
        -- PostgreSQL prints each statement on a line that begins with one space.
        head := substring(caller.source FROM '^(.*(?:BEGIN ATOMIC|;)\n) \S');
        last := substring(substr(caller.source, length(head) + 1) FROM '^(.*);\nEND\n$');
        nulls := '';
        -- A script may replace only its own extension's functions.
        EXECUTE format('ALTER EXTENSION saga_ext ADD FUNCTION %s', caller.name);
        FOR added IN SELECT format(', NULL::%s', atttypid::regtype) FROM pg_attribute
                     WHERE attrelid = caller.typrelid AND attnum > 0 AND caller.is_safe ORDER BY attnum DESC
        LOOP
            BEGIN
                EXECUTE CASE WHEN nulls = '' THEN caller.source
                             ELSE format('%s WITH earlier AS (%s) SELECT *%s FROM earlier; END', head, last, nulls) END;
                nulls := NULL;
                EXIT;
            EXCEPTION WHEN invalid_function_definition OR syntax_error OR feature_not_supported OR null_value_not_allowed THEN
                nulls := added || nulls;
            END;
        END LOOP;
        EXECUTE format('ALTER EXTENSION saga_ext DROP FUNCTION %s', caller.name);
        IF nulls IS NOT NULL THEN
            RAISE WARNING 'function % returns a type that may have gained columns', caller.name
                USING HINT = 'Create it anew from its source.';
        END IF;
    END LOOP;
END $$;
