CREATE FUNCTION saga_start(definition text, saga_id text, input jsonb DEFAULT '{}', meta jsonb DEFAULT NULL)
RETURNS saga_result
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON saga_proxy.root_hash(saga_id); $$;
COMMENT ON FUNCTION saga_start IS 'Starts a saga on its shard, and commits there. Safe to repeat.';

-- Each call about a saga that exists is two functions: saga_proxy.NAME(hash, ...) asks one shard, and
-- NAME(...) goes on to the next of saga_proxy.hashes() while the saga is not found.
DO $generate$
DECLARE
    routed record;
    types text;
    given text;
    passed text;
BEGIN
    FOR routed IN
        SELECT * FROM (VALUES
            ('saga_advance', 'saga_result',
             'saga_id text, command text, outcome text, result jsonb DEFAULT NULL, attempt bigint DEFAULT NULL, '
             'idempotency_key text DEFAULT NULL, event_id text DEFAULT NULL, retry_after interval DEFAULT NULL',
             'Reports what is known of a command to its saga''s shard.'),
            ('saga_extend', 'timestamptz', 'saga_id text, command text, attempt bigint, lease interval',
             'Makes a running lease last longer, on its saga''s shard.'),
            ('saga_cancel', 'saga_result', 'saga_id text, note text DEFAULT NULL, expected_version bigint DEFAULT NULL',
             'Turns a saga back on its shard, unless it is past its pivot.'),
            ('saga_amend', 'saga_result',
             'saga_id text, patch jsonb, note text DEFAULT NULL, expected_version bigint DEFAULT NULL',
             'Changes a saga''s input on its shard.'),
            ('saga_migrate', 'saga_result', 'saga_id text, version int, note text, expected_version bigint DEFAULT NULL',
             'Moves a saga to another version of its definition, as its shard counts them.'),
            ('saga_resolve', 'saga_result',
             'saga_id text, command text, resolution text, note text, result jsonb DEFAULT NULL, '
             'expected_version bigint DEFAULT NULL',
             'Settles a case on its saga''s shard.'),
            ('saga_assign', 'saga_result',
             'saga_id text, owner text, note text DEFAULT NULL, expected_version bigint DEFAULT NULL',
             'Names who looks after a saga, on its shard.'),
            ('saga_note', 'bigint', 'saga_id text, note text', 'Adds a note to a saga''s history, on its shard.'),
            ('saga_explain', 'jsonb', 'saga_id text, locale text DEFAULT ''en''',
             'Asks a saga''s shard what to tell the customer.'),
            ('saga_await', 'jsonb',
             'saga_id text, max_wait interval DEFAULT ''5 seconds'', states text[] DEFAULT NULL, locale text DEFAULT ''en''',
             'Waits on a saga''s shard until there is something to tell the customer.'),
            ('saga_erase', 'boolean', 'saga_id text', 'Blanks a finished saga''s customer data on its shard.')
        ) calls (name, result, arguments, comment)
    LOOP
        SELECT string_agg(split_part(argument, ' ', 2), ', ' ORDER BY place),
               string_agg(format('$%s', place), ', ' ORDER BY place),
               string_agg(format('$%s', place + 1), ', ' ORDER BY place)
        INTO types, given, passed
        FROM string_to_table(routed.arguments, ', ') WITH ORDINALITY listed (argument, place);

        EXECUTE format('CREATE OR REPLACE FUNCTION saga_proxy.%I(hash int, %s) RETURNS %s LANGUAGE plproxy AS %L',
                       routed.name, types, routed.result,
                       format($$CLUSTER 'saga_shards'; RUN ON hash; SELECT %s FROM @extschema@.%I(%s) r;$$,
                              CASE routed.result WHEN 'saga_result'
                                  THEN 'r.saga_id, r.disposition, r.status, r.state, r.reason, r.version' ELSE 'r' END,
                              routed.name, passed));
        EXECUTE format('CREATE OR REPLACE FUNCTION %I(%s) RETURNS %s LANGUAGE plpgsql '
                       'SET search_path = pg_catalog, pg_temp AS %L',
                       routed.name, routed.arguments, routed.result, format($$
            DECLARE
                hashes int[] := saga_proxy.hashes(saga_id);
            BEGIN
                FOR place IN 1 .. cardinality(hashes) LOOP
                    BEGIN
                        RETURN saga_proxy.%I(hashes[place], %s);
                    EXCEPTION WHEN SQLSTATE 'SG001' THEN
                        IF place = cardinality(hashes) THEN RAISE; END IF;
                    END;
                END LOOP;
            END$$, routed.name, given));
        EXECUTE format('COMMENT ON FUNCTION %I(%s) IS %L', routed.name, types, routed.comment);
    END LOOP;
END $generate$;

CREATE FUNCTION saga_proxy.saga_replay(hash int, INOUT saga_id text, INOUT version bigint,
                                       OUT definition text, OUT definition_version int, OUT status text, OUT state text,
                                       OUT reason text, OUT owner text, OUT started_at timestamptz,
                                       OUT updated_at timestamptz, OUT steps jsonb)
LANGUAGE plproxy AS $$
    CLUSTER 'saga_shards'; RUN ON hash;
    SELECT r.saga_id, r.version, r.definition, r.definition_version, r.status, r.state, r.reason, r.owner,
           r.started_at, r.updated_at, r.steps
    FROM @extschema@.saga_replay($2, $3) r;
$$;

CREATE FUNCTION saga_replay(INOUT saga_id text, INOUT version bigint DEFAULT NULL,
                            OUT definition text, OUT definition_version int, OUT status text, OUT state text,
                            OUT reason text, OUT owner text, OUT started_at timestamptz,
                            OUT updated_at timestamptz, OUT steps jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hashes int[] := saga_proxy.hashes(saga_id);
BEGIN
    FOR place IN 1 .. cardinality(hashes) LOOP
        BEGIN
            SELECT * INTO saga_id, version, definition, definition_version, status, state, reason, owner,
                          started_at, updated_at, steps
            FROM saga_proxy.saga_replay(hashes[place], $1, $2);
            RETURN;
        EXCEPTION WHEN SQLSTATE 'SG001' THEN
            IF place = cardinality(hashes) THEN RAISE; END IF;
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION saga_replay IS 'Rebuilds a saga as it stood at a version, on its shard.';
