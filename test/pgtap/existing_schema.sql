-- CREATE EXTENSION where a schema "saga" exists already.
SET client_min_messages = error;
DROP EXTENSION saga_ext;
SELECT * FROM no_plan();

CREATE ROLE rails;
CREATE ROLE stranger;
SELECT format('ALTER DATABASE %I OWNER TO rails', current_database()) \gexec

-- Says what becomes of the schema, and rolls everything back.
CREATE FUNCTION outcome(preparation text, creation text = 'CREATE EXTENSION saga_ext') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE preparation;
    EXECUTE creation;
    PERFORM saga_define('nap', '{"steps": [{"name": "nap", "sleep": "1 hour"}]}');
    IF has_schema_privilege('rails', 'saga', 'USAGE, CREATE') OR has_schema_privilege('stranger', 'saga', 'USAGE, CREATE')
       OR has_table_privilege('stranger', 'saga.history', 'SELECT') THEN
        RAISE 'left open';
    END IF;
    DROP EXTENSION saga_ext;
    RAISE '%', CASE WHEN to_regnamespace('saga') IS NULL THEN 'taken over' ELSE 'left behind' END;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

SELECT is(outcome('CREATE SCHEMA saga; ' || preparation), expected, preparation)
FROM (VALUES
    ($$COMMENT ON SCHEMA saga IS 'from a schema file'$$, 'taken over'),
    ('ALTER SCHEMA saga OWNER TO rails', 'taken over'),
    ('GRANT ALL ON SCHEMA saga TO PUBLIC', 'taken over'),
    ('ALTER DEFAULT PRIVILEGES IN SCHEMA saga GRANT ALL ON TABLES TO stranger', 'taken over'),
    ('ALTER SCHEMA saga OWNER TO stranger', 'schema "saga" already exists, and belongs to role "stranger"'),
    ('ALTER EXTENSION pgtap ADD SCHEMA saga', 'schema "saga" already exists, and belongs to extension pgtap'),
    ('CREATE TABLE saga.orders ()', 'schema "saga" already exists, and is in use by table saga.orders'),
    ('CREATE FUNCTION saga.f() RETURNS int RETURN 1', 'schema "saga" already exists, and is in use by function saga.f()'),
    ('CREATE PUBLICATION feed FOR TABLES IN SCHEMA saga',
     'schema "saga" already exists, and is in use by publication of schema saga in publication feed')
) cases (preparation, expected);

SELECT is(outcome('CREATE SCHEMA saga', 'CREATE EXTENSION saga_ext SCHEMA saga'),
          'extension "saga_ext" cannot be created in schema "saga"', 'the functions cannot go there');

SELECT * FROM finish();
