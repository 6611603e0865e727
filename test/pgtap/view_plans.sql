-- Look-ups and the views of unfinished work must not read finished sagas.
\ir include/shop.sql
\ir include/finished_sagas.sql
SELECT * FROM no_plan();

CALL shop.copy_finished(20000);
VACUUM ANALYZE;

CREATE FUNCTION reads_little(query text) RETURNS text LANGUAGE sql RETURN cmp_ok(reads(query), '<', 1000::numeric, query);

SELECT reads_little(format($$SELECT * FROM %I WHERE saga_id = 'copy-77'$$, table_name))
FROM information_schema.columns WHERE table_name ^@ 'saga_' AND column_name = 'saga_id';

SELECT reads_little(query)
FROM unnest(ARRAY[
    $$SELECT * FROM saga_replay('copy-77')$$,
    $$SELECT saga_explain('copy-77')$$,
    format('SELECT * FROM saga_instances WHERE reference = %L', saga_explain('copy-77') ->> 'reference'),
    'TABLE saga_backlog', 'TABLE saga_overdue', 'TABLE saga_outbox', 'TABLE saga_definitions', 'TABLE saga_health',
    'SELECT * FROM saga_instances WHERE NOT finished',
    $$SELECT * FROM saga_instances WHERE finished_at > now() - interval '1 hour'$$,
    'SELECT s.* FROM saga_instances JOIN saga_steps s USING (saga_id) WHERE NOT finished',
    'SELECT * FROM saga_cases WHERE closed_at IS NULL',
    $$SELECT * FROM saga_holds WHERE status = 'held'$$,
    $$SELECT saga_erase('copy-77')$$,
    $$SELECT saga_purge('1 year')$$,
    $$SELECT saga_purge('0', 10)$$]) query;

SELECT cmp_ok(reads($$SELECT * FROM saga_instances WHERE reason = 'deadline'$$), '>', 10000::numeric, 'a full scan shows');

SET jit = on;
SET jit_above_cost = 1000;
CREATE FUNCTION plan_of(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY EXECUTE 'EXPLAIN ' || query; END $$;
SELECT is_empty($$SELECT * FROM plan_of('TABLE saga_health') line WHERE line ~ 'JIT|Scan on (saga|outbox)'$$, 'saga_health is not compiled');
SELECT ok('jit=off' = ANY (proconfig), 'nor are its checks') FROM pg_proc WHERE oid = to_regproc('saga.health');
RESET jit_above_cost;
RESET jit;

-- With a backlog, the planner is tempted to join whole tables.
CALL shop.start_many(1500);
ANALYZE;
SELECT cmp_ok(reads(query), '<', 19000::numeric, query || ' with a backlog')
FROM unnest('{TABLE saga_backlog, TABLE saga_overdue, TABLE saga_outbox, TABLE saga_health}'::text[]) query;

-- Sagas that wait for a report have no command.
SELECT FROM saga_define('deposit', '{"steps": [{"name": "deposit", "wait": "1 day"}]}');
SELECT count(saga_start('deposit', 'deposit-' || n)) FROM generate_series(1, 10000) n \gset
ANALYZE;
SELECT cmp_ok(reads('TABLE saga_outbox'), '<', 8000::numeric, 'saga_outbox passes over sagas without a command');

SELECT * FROM finish();
