-- Labels, amounts and currencies.
SELECT no_plan();

CREATE FUNCTION define(top jsonb) RETURNS int
RETURN saga_define('order', top || '{"steps": [{"name": "review", "wait": "1 hour"}]}');
CREATE FUNCTION facts(id text) RETURNS text
RETURN (SELECT concat_ws(' ', labels, amount, currency) FROM saga_instances WHERE saga_id = id);

SELECT define('{"labels": {"tenant": "$.input.tenant", "channel": "lax $.input.channel", "shop": "web"},
                "amount": "$.input.amount", "currency": "$.input.currency"}') \gset
SELECT saga_start('order', 'a', '{"tenant": 7, "amount": "4500", "currency": "usd"}') \gset
SELECT is(facts('a'), '{"shop": "web", "tenant": "7"} 4500 USD', 'come from the input, as drivers give it');
SELECT saga_amend('a', '{"channel": "app", "amount": 1}') \gset
SELECT is(facts('a'), '{"shop": "web", "tenant": "7", "channel": "app"} 1 USD', 'an amendment updates them');

SELECT throws_like(format('SELECT saga_start(''order'', ''b'', %L)', '{"tenant": "t", "amount": 1, "currency": "KRW"}' || patch), why, why)
FROM (VALUES ('{"amount": 45.5}'::jsonb, '%"amount": must be a whole number%'), ('{"currency": "won!"}', '%"currency": must be an ISO%'),
             ('{"tenant": []}', '%label "tenant": must be text%'),
             (jsonb_build_object('tenant', repeat('x', 201)), '%longer than 200 bytes')) bad (patch, why);
SELECT throws_ok(format('SELECT define(%L)', top), 'SG005', NULL, left(top::text, 40))
FROM (VALUES ('{"amount": "$.results.review.amount"}'::jsonb), ('{"amount": "all"}'), ('{"labels": ["a"]}'),
             ('{"labels": {"a": " $.input.a"}}'),
             ((SELECT jsonb_build_object('labels', jsonb_object_agg('l' || n, 'x')) FROM generate_series(1, 17) n))) bad (top);

SELECT count(*) FROM saga_start_many((SELECT jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', 'm' || n, 'input',
                                      jsonb_build_object('tenant', n, 'amount', n, 'currency', 'KRW'))) FROM generate_series(100, 3000) n)) \gset
SELECT gin_clean_pending_list('saga.fact_labels') \gset
ANALYZE saga.fact, saga.saga;
CREATE FUNCTION plan_of(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY EXECUTE 'EXPLAIN ' || query; END $$;
SELECT alike(string_agg(line, ' '), '%fact_labels%', 'a search by label uses an index')
FROM plan_of($$SELECT saga_id FROM saga_instances WHERE labels @> '{"tenant": "7"}'$$) line;

SELECT define('{"currency": "EUR"}') \gset
SELECT saga_migrate('a', :define, 'why') \gset
SELECT is(facts('a'), 'EUR', 'a migration takes the new version''s');
SELECT saga_cancel('m100'), saga_erase('m100') \gset
SELECT is(facts('m100'), '100 KRW', 'erasure removes the labels and keeps the money');

SELECT * FROM finish();
