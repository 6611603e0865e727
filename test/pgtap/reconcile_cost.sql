-- A page reads as much beside many finished and purged sagas as beside none.
\ir include/shop.sql
\ir include/finished_sagas.sql
SELECT * FROM no_plan();

-- Effects that agree, and effects that have to be looked for everywhere.
SELECT format($$SELECT saga_reconcile('payments', %L, saga.now())$$, jsonb_agg(jsonb_build_object(
           'effect_id', effect_id, 'stands', true, 'reference', 'pi_1'))) AS page
FROM (SELECT effect_id FROM saga_steps WHERE saga_id = 'o-done' AND step IN ('payment', 'shipping')
      UNION ALL
      SELECT 'lost-payment-01' || left(md5(n::text), 16) FROM generate_series(1, 20) n) effects \gset
SELECT reads(:'page');
SELECT reads(:'page') AS alone \gset

-- Each of the 20 unknown effects reads one pack of tokens.
CALL shop.copy_finished(5000);
INSERT INTO saga.purged_id SELECT saga.id_digest(n::text), n FROM generate_series(1, 5000) n;
INSERT INTO saga.random_tokens SELECT int8range(min(token), max(token), '[]'), array_agg(token)
FROM (SELECT token, row_number() OVER (ORDER BY token) / 240 AS pack
      FROM generate_series(1, 50000) n, hashtextextended(n::text, 0) token) sorted GROUP BY pack;
INSERT INTO saga.sighting SELECT token, 1, now(), 2, true FROM saga.saga WHERE saga_id ^@ 'copy-';
SELECT cmp_ok(reads(:'page'), '<=', :alone * 1.5 + 20, 'with plans that were made for small tables');
ANALYZE;
SELECT cmp_ok(reads(:'page'), '<=', :alone * 1.5 + 20, 'and with new ones');

SELECT * FROM finish();
