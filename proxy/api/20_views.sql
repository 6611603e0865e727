-- The hash that leads to a saga. Only an id with "~>" needs a shard to be asked.
CREATE FUNCTION saga_proxy.home(saga_id text) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hashes int[] := saga_proxy.hashes(saga_id);
BEGIN
    FOR place IN 1 .. cardinality(hashes) - 1 LOOP
        IF EXISTS (SELECT FROM saga_proxy.saga_instances(hashes[place], saga_id)) THEN
            RETURN hashes[place];
        END IF;
    END LOOP;
    RETURN hashes[cardinality(hashes)];
END $$;

-- PL/Proxy cannot send a view's WHERE to the shards. So each view of a shard gets a function that fetches
-- all of its rows, saga_proxy.VIEW(), and one that asks a single saga's shard, VIEW(saga_id).
DO $generate$
DECLARE
    remote record;
    selection text;
BEGIN
    FOR remote IN
        -- Columns are named, so that a shard may be a release ahead.
        SELECT t.relname AS name, bool_or(a.attname = 'saga_id') AS has_saga_id, bool_or(a.attname = 'day') AS has_day,
               string_agg('v.' || a.attname::text, ', ' ORDER BY a.attnum) AS columns
        FROM pg_catalog.pg_class t JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid
        WHERE t.relnamespace = 'saga_proxy'::regnamespace::oid AND t.relkind = 'c'
        GROUP BY t.relname
    LOOP
        selection := format($$SELECT %s FROM @extschema@.%I v$$, remote.columns, remote.name);

        EXECUTE format('CREATE OR REPLACE FUNCTION saga_proxy.%1$I() '
                       'RETURNS SETOF saga_proxy.%1$I LANGUAGE plproxy AS %2$L',
                       remote.name, format($$CLUSTER 'saga_shards'; RUN ON ALL; %s;$$, selection));
        IF remote.has_day THEN
            EXECUTE format('CREATE OR REPLACE FUNCTION saga_proxy.%1$I(date, date) '
                           'RETURNS SETOF saga_proxy.%1$I LANGUAGE plproxy AS %2$L', remote.name,
                           format($$CLUSTER 'saga_shards'; RUN ON ALL; %s WHERE v.day BETWEEN $1 AND $2;$$, selection));
        END IF;
        CONTINUE WHEN NOT remote.has_saga_id;

        EXECUTE format('CREATE OR REPLACE FUNCTION saga_proxy.%1$I(hash int, saga_id text) '
                       'RETURNS SETOF saga_proxy.%1$I LANGUAGE plproxy AS %2$L',
                       remote.name, format($$CLUSTER 'saga_shards'; RUN ON hash; %s WHERE v.saga_id = $2;$$, selection));
        EXECUTE format('CREATE OR REPLACE FUNCTION %1$I(saga_id text) '
                       'RETURNS SETOF saga_proxy.%1$I LANGUAGE sql AS %2$L',
                       remote.name, format('SELECT * FROM saga_proxy.%I(saga_proxy.home($1), $1)', remote.name));
        EXECUTE format('COMMENT ON FUNCTION %I(text) IS %L',
                       remote.name, format('One saga''s rows of %s, from its shard alone.', remote.name));

        IF remote.name = 'saga_instances' THEN
            EXECUTE format('CREATE OR REPLACE FUNCTION saga_proxy.saga_instances(boolean) '
                           'RETURNS SETOF saga_proxy.saga_instances LANGUAGE plproxy AS %L',
                           format($$CLUSTER 'saga_shards'; RUN ON ALL; %s WHERE v.finished = $1;$$, selection));
        ELSE
            EXECUTE format('CREATE OR REPLACE VIEW %1$I AS SELECT * FROM saga_proxy.%1$I()', remote.name);
        END IF;
    END LOOP;
END $generate$;

-- With "finished" a constant in each half, WHERE NOT finished never fetches the finished sagas.
-- A saga that finishes between the two fetches could be in both, so the second leaves those out.
CREATE VIEW saga_instances AS
WITH unfinished AS (SELECT * FROM saga_proxy.saga_instances(false))
SELECT saga_id, definition, definition_version, status, state, user_status, reason, version, started_at,
       updated_at, finished_at, deadline, owner, false AS finished, state_since, reference,
       parent_id, parent_step, labels, amount, currency
FROM unfinished
UNION ALL
SELECT saga_id, definition, definition_version, status, state, user_status, reason, version, started_at,
       updated_at, finished_at, deadline, owner, true, state_since, reference,
       parent_id, parent_step, labels, amount, currency
FROM saga_proxy.saga_instances(true) ended
WHERE NOT EXISTS (SELECT FROM unfinished WHERE unfinished.saga_id = ended.saga_id);

CREATE VIEW saga_stock AS
SELECT sku, sum(available)::bigint AS available, sum(reserved)::bigint AS reserved,
       sum(confirmed)::bigint AS confirmed, sum(short)::bigint AS short
FROM saga_proxy.saga_stock()
GROUP BY sku;

CREATE VIEW saga_definitions AS
SELECT name, version, definition, sum(running)::bigint AS running, min(defined_at) AS defined_at,
       min(defined_by) AS defined_by, CASE WHEN every(runs_as IS NOT NULL) THEN min(runs_as) END AS runs_as
FROM saga_proxy.saga_definitions()
GROUP BY name, version, definition;

CREATE VIEW saga_backlog AS
SELECT definition, status, state, sum(sagas)::bigint AS sagas, max(oldest_seconds) AS oldest_seconds,
       min(oldest_since) AS oldest_since
FROM saga_proxy.saga_backlog()
GROUP BY definition, status, state;

-- The reports by day are functions too, so that the shards read only the days asked for.
CREATE FUNCTION saga_effects(first_day date, last_day date DEFAULT 'infinity') RETURNS SETOF saga_proxy.saga_effects
LANGUAGE sql
BEGIN ATOMIC
    SELECT definition, step, day, sum(sagas), sum(executions), sum(lookups), sum(effects), sum(rejections),
           sum(unknowns), sum(late_effects), sum(undo_executions), sum(undos), sum(answered),
           sum(avg_seconds * answered) / sum(answered)::float8, max(p95_seconds), max(max_seconds),
           sum(avg_queue_seconds * answered) / sum(answered)::float8, max(p95_queue_seconds),
           sum(avg_provider_seconds * answered) / sum(answered)::float8, max(p95_provider_seconds)
    FROM saga_proxy.saga_effects(first_day, last_day)
    GROUP BY definition, step, day;
END;
COMMENT ON FUNCTION saga_effects IS 'The rows of saga_effects for some days. The shards read no others.';

CREATE FUNCTION saga_completion(first_day date, last_day date DEFAULT 'infinity') RETURNS SETOF saga_proxy.saga_completion
LANGUAGE sql
BEGIN ATOMIC
    SELECT definition, day, labels, is_child, sum(started), sum(completed), sum(cancelled), sum(unfinished)
    FROM saga_proxy.saga_completion(first_day, last_day)
    GROUP BY definition, day, labels, is_child;
END;
COMMENT ON FUNCTION saga_completion IS 'The rows of saga_completion for some days. The shards read no others.';

CREATE FUNCTION saga_funnel(first_day date, last_day date DEFAULT 'infinity') RETURNS SETOF saga_proxy.saga_funnel
LANGUAGE sql
BEGIN ATOMIC
    SELECT definition, day, labels, is_child, step, max(step_number), sum(started), sum(reached), sum(passed), sum(cancelled)
    FROM saga_proxy.saga_funnel(first_day, last_day)
    GROUP BY definition, day, labels, is_child, step;
END;
COMMENT ON FUNCTION saga_funnel IS 'The rows of saga_funnel for some days. The shards read no others.';

CREATE VIEW saga_effects AS SELECT * FROM saga_effects('-infinity');
CREATE VIEW saga_completion AS SELECT * FROM saga_completion('-infinity');
CREATE VIEW saga_funnel AS SELECT * FROM saga_funnel('-infinity');
