# A call that arrives during ALTER EXTENSION UPDATE waits, and is then refused: its library is the old one.
# The update is played by the steps of its script that matter here.

setup
{
    SELECT saga_define('nap', jsonb_build_object('steps', jsonb_build_array(
        jsonb_build_object('name', 'nap', 'sleep', '1 hour'))));
    CREATE FUNCTION start(id text) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        RETURN (saga_start('nap', id)).disposition;
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RETURN regexp_replace(SQLERRM, '\d+\.\d+\.\d+', 'OLD');
    END $$;
}

session client
step first  { SELECT start('n-1'); }
step second { SELECT start('n-2'); }

session updater
step update
{
    BEGIN;
    LOCK saga.definition, saga.saga;
    UPDATE pg_extension SET extversion = 'NEW' WHERE extname = 'saga_ext';
    INSERT INTO saga.definition SELECT * FROM saga.definition WHERE false;
}
step commit { COMMIT; }

permutation first update second commit
