-- A purged saga that 0.1.0 started is remembered as well as any other, and in as little room.
\ir include/business.sql
\ir include/random_tokens.sql
SELECT define_purchase();

SELECT count(saga_start('purchase', 'old/' || n)) FROM generate_series(1, 10000) n;
CALL draw_random_tokens('old/%');
CREATE TABLE effects AS SELECT saga_id, effect_id FROM saga_steps WHERE step = 'payment';
CREATE FUNCTION findings(VARIADIC effect_ids text[]) RETURNS text[] LANGUAGE sql
RETURN ARRAY(SELECT DISTINCT finding FROM saga_reconcile('payments',
    (SELECT jsonb_agg(jsonb_build_object('effect_id', id, 'stands', true, 'reference', id)) FROM unnest(effect_ids) id), saga.now()));

SELECT count(saga_cancel(saga_id)) FROM effects WHERE saga_id <> 'old/1';
SELECT is(saga_purge('0', 100), 100, 'some are purged');
SELECT is(findings('x' || effect_id), '{orphan}', 'an id that only resembles that of a running one is nobody''s')
FROM effects WHERE saga_id = 'old/1';
SELECT saga_cancel('old/1');
SELECT is(sum(saga_purge('0', 990)), 9900::bigint, 'then the rest') FROM generate_series(1, 10);

SELECT is(count(*), 42::bigint, 'the first purge packed all the tokens, the running one''s too') FROM saga.random_tokens;
SELECT cmp_ok(sum(pg_relation_size(t) + pg_indexes_size(t)) / 10000, '<=', 100::numeric, 'each takes at most 100 bytes')
FROM unnest('{saga.purged_id, saga.random_tokens}'::regclass[]) t;
SELECT throws_ok($$SELECT saga_start('purchase', 'old/17')$$, 'SG004', NULL, 'its id starts nothing');
SELECT is(ARRAY(SELECT DISTINCT findings(VARIADIC array_agg(effect_id)) FROM effects GROUP BY right(saga_id, 1)), '{{agrees}}',
          'none of their effects is an orphan');
SELECT is(findings(left(effect_id, -1) || translate(right(effect_id, 1), '0123456789abcdef', '123456789abcdef0')), '{orphan}',
          'that of a token beside one of theirs is')
FROM effects WHERE saga_id = 'old/17';

SELECT * FROM finish();
