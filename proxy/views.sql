-- PL/Proxy cannot send a view's WHERE to the shards. So each view of a shard gets a function that fetches
-- all of its rows, saga_proxy.VIEW(), and one that asks a single saga's shard, VIEW(saga_id).
DO $generate$
DECLARE
    remote record;
    selection text;
BEGIN
    FOR remote IN
        SELECT * FROM (VALUES
            ('saga_instances', 'saga_id text, definition text, definition_version int, status text, state text,
                user_status text, reason text, version bigint, started_at timestamptz, updated_at timestamptz,
                finished_at timestamptz, deadline timestamptz, owner text, finished boolean,
                state_since timestamptz, reference text'),
            ('saga_steps', 'saga_id text, definition text, step text, step_number int, kind text, branch_of text,
                pivot boolean, status text, succeeded boolean, effect_id text, executions int, lookups int,
                undo_executions int, undo_lookups int, issued_at timestamptz, last_attempt_at timestamptz,
                last_worker text'),
            ('saga_history', 'saga_id text, version bigint, occurred_at timestamptz, event text, command text,
                attempt bigint, mode text, disposition text, status text, state text, reason text, owner text,
                actor text, worker text, claimed_at timestamptz, definition text, definition_version int'),
            ('saga_data', 'saga_id text, version bigint, command text, kind text, data jsonb'),
            ('saga_outbox', 'saga_id text, command text, definition text, step text, undo boolean, queue text,
                mode text, attempt bigint, due_at timestamptz, claimed_at timestamptz, worker text,
                paused boolean'),
            ('saga_inbox', 'saga_id text, consumer text, event_id text, received_at timestamptz'),
            ('saga_cases', 'saga_id text, command text, kind text, opened_at timestamptz, owner text,
                closed_at timestamptz, resolution text, closed_by text, opened_version bigint,
                closed_version bigint, definition text, status text, version bigint'),
            ('saga_holds', 'hold_id text, saga_id text, status text, generation bigint, expires_at timestamptz,
                items jsonb, updated_at timestamptz'),
            ('saga_overdue', 'saga_id text, definition text, step text, status text, state text, owner text,
                since timestamptz, stale_after_seconds float8, overdue_seconds float8'),
            ('saga_stock', 'sku text, available bigint, reserved bigint, confirmed bigint'),
            ('saga_definitions', 'name text, version int, definition jsonb, running bigint,
                defined_at timestamptz, defined_by text'),
            ('saga_backlog', 'definition text, status text, state text, sagas bigint, oldest_seconds float8,
                oldest_since timestamptz'),
            ('saga_effects', 'definition text, step text, day date, sagas bigint, executions bigint,
                lookups bigint, effects bigint, rejections bigint, unknowns bigint, late_effects bigint,
                undo_executions bigint, undos bigint, answered bigint, avg_seconds float8, p95_seconds float8,
                max_seconds float8')
        ) views (name, columns)
    LOOP
        -- Columns are named, so that a shard may be a release ahead.
        selection := format($$SELECT %s FROM @extschema@.%I v$$,
                            regexp_replace(remote.columns, '(\w+) \w+', 'v.\1', 'g'), remote.name);

        EXECUTE format('CREATE TYPE saga_proxy.%I AS (%s)', remote.name, remote.columns);
        EXECUTE format('CREATE FUNCTION saga_proxy.%1$I() RETURNS SETOF saga_proxy.%1$I LANGUAGE plproxy AS %2$L',
                       remote.name, format($$CLUSTER 'saga_shards'; RUN ON ALL; %s;$$, selection));
        CONTINUE WHEN remote.columns !~ '\msaga_id\M';

        EXECUTE format('CREATE FUNCTION %1$I(saga_id text) RETURNS SETOF saga_proxy.%1$I LANGUAGE plproxy AS %2$L',
                       remote.name, format($$CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id);
                                             %s WHERE v.saga_id = $1;$$, selection));
        EXECUTE format('COMMENT ON FUNCTION %I(text) IS %L',
                       remote.name, format('One saga''s rows of %s, from its shard alone.', remote.name));

        IF remote.name = 'saga_instances' THEN
            EXECUTE format('CREATE FUNCTION saga_proxy.saga_instances(boolean) '
                           'RETURNS SETOF saga_proxy.saga_instances LANGUAGE plproxy AS %L',
                           format($$CLUSTER 'saga_shards'; RUN ON ALL; %s WHERE v.finished = $1;$$, selection));
        ELSE
            EXECUTE format('CREATE VIEW %1$I AS SELECT * FROM saga_proxy.%1$I()', remote.name);
        END IF;
    END LOOP;
END $generate$;

-- With "finished" a constant in each half, WHERE NOT finished never fetches the finished sagas.
-- A saga that finishes between the two fetches could be in both, so the second leaves those out.
CREATE VIEW saga_instances AS
WITH unfinished AS (SELECT * FROM saga_proxy.saga_instances(false))
SELECT saga_id, definition, definition_version, status, state, user_status, reason, version, started_at,
       updated_at, finished_at, deadline, owner, false AS finished, state_since, reference
FROM unfinished
UNION ALL
SELECT saga_id, definition, definition_version, status, state, user_status, reason, version, started_at,
       updated_at, finished_at, deadline, owner, true, state_since, reference
FROM saga_proxy.saga_instances(true) ended
WHERE NOT EXISTS (SELECT FROM unfinished WHERE unfinished.saga_id = ended.saga_id);

CREATE VIEW saga_stock AS
SELECT sku, sum(available)::bigint AS available, sum(reserved)::bigint AS reserved,
       sum(confirmed)::bigint AS confirmed
FROM saga_proxy.saga_stock()
GROUP BY sku;

CREATE VIEW saga_definitions AS
SELECT name, version, definition, sum(running)::bigint AS running, min(defined_at) AS defined_at,
       min(defined_by) AS defined_by
FROM saga_proxy.saga_definitions()
GROUP BY name, version, definition;

CREATE VIEW saga_backlog AS
SELECT definition, status, state, sum(sagas)::bigint AS sagas, max(oldest_seconds) AS oldest_seconds,
       min(oldest_since) AS oldest_since
FROM saga_proxy.saga_backlog()
GROUP BY definition, status, state;

CREATE VIEW saga_effects AS
SELECT definition, step, day, sum(sagas)::bigint AS sagas, sum(executions)::bigint AS executions,
       sum(lookups)::bigint AS lookups, sum(effects)::bigint AS effects, sum(rejections)::bigint AS rejections,
       sum(unknowns)::bigint AS unknowns, sum(late_effects)::bigint AS late_effects,
       sum(undo_executions)::bigint AS undo_executions, sum(undos)::bigint AS undos,
       sum(answered)::bigint AS answered, sum(avg_seconds * answered) / sum(answered)::float8 AS avg_seconds,
       max(p95_seconds) AS p95_seconds, max(max_seconds) AS max_seconds
FROM saga_proxy.saga_effects()
GROUP BY definition, step, day;

GRANT SELECT ON saga_instances, saga_steps, saga_history, saga_data, saga_outbox, saga_inbox, saga_cases,
                saga_holds, saga_overdue, saga_stock, saga_definitions, saga_backlog, saga_effects TO PUBLIC;

