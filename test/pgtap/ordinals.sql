-- The keys of history and the outbox begin with the saga's ordinal. Every query must name it, and none may
-- trust it to be unique.
\ir include/shop.sql
\ir include/finished_sagas.sql
SELECT * FROM no_plan();

-- Sagas that start in the same microsecond

CREATE FUNCTION all_shown() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    source text;
BEGIN
    FOREACH source IN ARRAY ARRAY['saga_instances', 'saga_steps', 'saga_history', 'saga_data', 'saga_cases', 'saga_effects',
                                  'saga_funnel', 'saga_completion', 'saga_money_at_risk',
                                  'saga_outbox', '(SELECT saga_id, step, since FROM saga_overdue)',
                                  '(SELECT r.* FROM saga_instances i, saga_replay(i.saga_id) r)'] LOOP
        RETURN QUERY EXECUTE format('SELECT shown::text FROM %s shown', source);
    END LOOP;
END $$;

CREATE TABLE apart AS SELECT all_shown();
SELECT min(ordinal) AS ordinal FROM saga.saga \gset
SET session_replication_role = replica;
UPDATE saga.saga SET ordinal = :ordinal;
UPDATE saga.history SET ordinal = :ordinal;
UPDATE saga.outbox SET ordinal = :ordinal;
RESET session_replication_role;
SELECT bag_eq('SELECT all_shown()', 'TABLE apart', 'the views keep apart sagas that share an ordinal');

SELECT saga_advance('o-held', 'payment', 'succeeded', '{"of": "o-held"}') \gset
SELECT saga_cancel('o-held') \gset
SELECT is(result, '{"of": "o-held"}', 'an undo gets its own saga''s result')
FROM saga_claim('{payments}', 10) WHERE saga_id = 'o-held';

SELECT saga_erase('o-declined') \gset
SELECT set_eq('SELECT saga_id FROM saga_instances EXCEPT SELECT saga_id FROM saga_data', '{o-declined}'::text[],
              'erasing blanks one saga');

-- Beside many finished sagas

CALL shop.copy_finished(20000);
VACUUM ANALYZE;

-- A query that names only the id still uses the index, and returns few entries, but walks all of its pages.
CREATE FUNCTION share_read(source regclass, query text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    key regclass := source || '_pkey';
    pages bigint := pg_stat_get_xact_blocks_fetched(key) + pg_stat_get_xact_blocks_fetched(source);
BEGIN
    EXECUTE query;
    pages := pg_stat_get_xact_blocks_fetched(key) + pg_stat_get_xact_blocks_fetched(source) - pages;
    RETURN pages / (SELECT relpages::float8 FROM pg_class WHERE oid = key);
END $$;

CREATE FUNCTION reads_few_pages(query text, source regclass = 'saga.history') RETURNS text LANGUAGE sql
RETURN cmp_ok(share_read(source, query), '<', 0.9::float8, format('little of %s for %s', source, query));

SELECT cmp_ok(share_read('saga.history', $$SELECT FROM saga.history WHERE saga_id = 'copy-77'$$), '>', 0.9::float8,
              'a walk of history shows');

SELECT reads_few_pages(format($$SELECT * FROM %I WHERE saga_id = 'copy-70'$$, table_name))
FROM information_schema.columns WHERE table_name ^@ 'saga_' AND column_name = 'saga_id';

CREATE TABLE orders (id text PRIMARY KEY, status text, items jsonb, amount int, name text);
SELECT saga_attach('orders', 'order', 'id', 'status', start_on_insert => true) \gset

SELECT reads_few_pages(query)
FROM unnest(ARRAY[
    'TABLE saga_backlog', 'TABLE saga_overdue', 'TABLE saga_health',
    $$SELECT saga_replay('copy-77')$$,
    $$SELECT saga_explain('copy-77')$$,
    $$SELECT saga_start('order', saga_id, data) FROM saga_data WHERE saga_id = 'copy-77' AND kind = 'input'$$,
    $$INSERT INTO orders VALUES ('o-new', NULL, '[{"sku": "SKU-A", "quantity": 1}]', 1, 'n')$$,
    $$SELECT saga_advance('o-new', 'payment', 'succeeded', '{}'), saga_cancel('o-new')$$,
    $$SELECT saga_claim('{payments}', 10)$$,
    $$SELECT saga_erase('copy-78')$$,
    $$SELECT saga_advance('o-declined', 'payment', 'succeeded')$$,
    $$SELECT saga_purge('0', 10)$$]) query;

SELECT is_empty('SELECT FROM saga_instances i WHERE version <> (SELECT count(*) FROM saga_history WHERE saga_id = i.saga_id)',
                'purging took no other saga''s history');

-- Beside a long queue

CALL shop.start_many(10000);
VACUUM ANALYZE;

SELECT cmp_ok(share_read('saga.outbox', $$SELECT FROM saga.outbox WHERE saga_id = 'waiting-7'$$), '>', 0.9::float8,
              'a walk of the outbox shows');

SELECT reads_few_pages(query, 'saga.outbox')
FROM unnest(ARRAY[
    $$SELECT saga_advance('waiting-7', 'payment', 'succeeded')$$,
    $$SELECT saga_advance_many('[{"saga_id": "waiting-8", "command": "payment", "outcome": "rejected"},
                                 {"saga_id": "waiting-9", "command": "payment", "outcome": "rejected"}]')$$]) query;

SELECT cmp_ok(share_read('saga.outbox', $$SELECT * FROM saga_steps WHERE saga_id = 'waiting-7'$$), '<', 4::float8,
              'saga_steps does not walk the outbox for each of five steps');

-- A low guess would make nested loops of whatever a report joins to the view.
CREATE FUNCTION estimated_rows(query text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan -> 0 -> 'Plan' ->> 'Plan Rows';
END $$;

SELECT cmp_ok(estimated_rows('TABLE saga_history'), '>', count(*) / 4::float8, 'the planner knows how long history is')
FROM saga_history;

SELECT * FROM finish();
