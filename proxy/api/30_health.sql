CREATE FUNCTION saga_proxy.shards() RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shards int := (SELECT count(*) FROM pg_foreign_server CROSS JOIN pg_options_to_table(srvoptions)
                   WHERE srvname = 'saga_shards' AND option_name ~ '^p(artition_)?\d+$');
BEGIN
    IF shards = 0 THEN
        RAISE undefined_object USING MESSAGE = 'there is no server "saga_shards" with shards',
            HINT = 'Run CREATE SERVER saga_shards FOREIGN DATA WRAPPER plproxy OPTIONS (p0 ''...'', p1 ''...'').';
    END IF;
    RETURN shards;
END $$;

CREATE FUNCTION saga_proxy.shard_health(shard int) RETURNS TABLE (check_name text, ok boolean, detail text)
LANGUAGE plproxy AS $$
    CLUSTER 'saga_shards'; RUN ON shard;
    SELECT h.check_name, h.ok, h.detail FROM @extschema@.saga_health h;
$$;

CREATE FUNCTION saga_proxy.latest_definitions(shard int) RETURNS jsonb
LANGUAGE plproxy AS $$
    CLUSTER 'saga_shards'; RUN ON shard;
    SELECT coalesce(jsonb_object_agg(d.name, d.definition ORDER BY d.version), '{}')
    FROM @extschema@.saga_definitions d;
$$;

-- Asks one shard at a time, so that a shard that is down is a finding and not an error.
CREATE FUNCTION saga_proxy.health() RETURNS TABLE (shard int, check_name text, ok boolean, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    expected jsonb;
    found_here jsonb;
BEGIN
    FOR number IN 0 .. saga_proxy.shards() - 1 LOOP
        BEGIN
            found_here := saga_proxy.latest_definitions(number);
            expected := coalesce(expected, found_here);
            RETURN QUERY
                SELECT number, * FROM saga_proxy.shard_health(number)
                UNION ALL
                VALUES (number, 'shards', true, 'Every shard answers.'),
                       (number, 'definitions', found_here = expected,
                        CASE WHEN found_here = expected THEN 'Every shard has the same latest definitions.'
                             ELSE 'Its latest definitions differ from an earlier shard''s. Repeat saga_define().' END);
        EXCEPTION
            WHEN insufficient_privilege THEN
                RAISE;
            WHEN OTHERS THEN
                RETURN QUERY VALUES (number, 'shards', false,
                                     format('It does not answer, and its sagas wait until it does: %s', SQLERRM));
        END;
    END LOOP;
END $$;

CREATE VIEW saga_health AS
SELECT check_name, bool_and(ok) AS ok,
       coalesce(string_agg(format('Shard %s: %s', shard, detail), ' ' ORDER BY shard) FILTER (WHERE NOT ok),
                min(detail)) AS detail
FROM saga_proxy.health()
GROUP BY check_name;
