-- Tools that load a schema file create the schema before the extension. An empty one is dropped and made
-- anew, so that nobody keeps a right to it, or to what is created in it.
SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
    found_schema record;
    cause text;
BEGIN
    SELECT n.oid, r.rolname AS owner, r.rolsuper OR r.oid = d.datdba AS is_trusted INTO found_schema
    FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner, pg_database d
    WHERE n.nspname = 'saga' AND d.datname = current_database();
    IF NOT FOUND THEN
        RETURN;
    END IF;

    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'saga_ext' AND extnamespace = found_schema.oid) THEN
        RAISE duplicate_schema USING MESSAGE = 'extension "saga_ext" cannot be created in schema "saga"',
            DETAIL = 'That name is needed for its private tables.',
            HINT = 'Name another schema, as in CREATE EXTENSION saga_ext SCHEMA public.';
    END IF;

    cause := coalesce(
        (SELECT 'is in use by ' || min(pg_describe_object(classid, objid, objsubid)) FROM pg_depend
         WHERE refclassid = 'pg_namespace'::regclass AND refobjid = found_schema.oid
           AND classid <> 'pg_default_acl'::regclass),
        (SELECT 'belongs to ' || min(pg_describe_object(refclassid, refobjid, 0)) FROM pg_depend
         WHERE classid = 'pg_namespace'::regclass AND objid = found_schema.oid AND deptype = 'e'),
        CASE WHEN NOT found_schema.is_trusted THEN format('belongs to role "%s"', found_schema.owner) END);
    IF cause IS NOT NULL THEN
        RAISE duplicate_schema USING MESSAGE = 'schema "saga" already exists, and ' || cause,
            HINT = 'saga_ext needs that name for its tables. Rename the schema, or drop it.';
    END IF;
    DROP SCHEMA saga RESTRICT;
END $$;
SET LOCAL search_path = @extschema@, pg_temp;

-- Everything in this schema is private. Tables have no foreign keys: only the engine writes them,
-- and a restore may load them in any order.
CREATE SCHEMA saga;
COMMENT ON SCHEMA saga IS 'Private tables of saga_ext. Use the saga_* functions and views.';

