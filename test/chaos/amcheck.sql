CREATE EXTENSION amcheck;

-- What is wrong in the pages of the extension's tables and B-trees.
CREATE FUNCTION damage() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    index regclass;
BEGIN
    RETURN QUERY SELECT format('%s: %s', c.relname, v.msg) FROM pg_class c, verify_heapam(c.oid, check_toast => true) v
                 WHERE c.relnamespace = 'saga'::regnamespace AND c.relkind = 'r';
    FOR index IN SELECT c.oid FROM pg_class c JOIN pg_am am ON am.oid = c.relam
                 WHERE c.relnamespace = 'saga'::regnamespace AND am.amname = 'btree'
    LOOP
        BEGIN
            IF pg_is_in_recovery() THEN
                PERFORM bt_index_check(index, heapallindexed => true);
            ELSE
                PERFORM bt_index_parent_check(index, heapallindexed => true, rootdescend => true);
            END IF;
        EXCEPTION WHEN data_corrupted OR index_corrupted THEN
            RETURN NEXT SQLERRM;
        END;
    END LOOP;
END $$;
