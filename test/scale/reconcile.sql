-- Measures a page before and after a million finished and a million purged sagas are added.
-- Usage: scripts/with-server psql -Xq [-v finished=N] -f test/scale/reconcile.sql
\set ON_ERROR_STOP on
\if :{?finished} \else \set finished 1000000 \endif
CREATE EXTENSION saga_ext;
\ir ../pgtap/include/shop.sql
\ir ../pgtap/include/finished_sagas.sql
\ir timing.sql

CALL shop.start_many(1000);
CREATE TABLE paid AS
SELECT effect_id FROM saga_claim('{payments}', 10000) c, saga_advance(c.saga_id, c.command, 'succeeded')
WHERE c.saga_id ^@ 'waiting-';

CREATE TABLE pages (page, query) AS
SELECT page, format($$SELECT saga_reconcile('payments', %L, %L)$$,
                    jsonb_agg(jsonb_build_object('effect_id', id, 'stands', true, 'reference', md5(id))), saga.now())
FROM paid, LATERAL (VALUES ('that agree', effect_id), ('orphans', 'lost-payment-01' || left(md5(effect_id), 16))) shown (page, id)
GROUP BY page;
CREATE VIEW costs AS SELECT page AS "1,000 effects", reads(query), mean_ms(query) FROM pages ORDER BY page;

VACUUM ANALYZE;
SELECT count(reads(query)) AS first_pages FROM pages;
TABLE costs;

CALL shop.copy_finished(:finished);
INSERT INTO saga.purged_id SELECT saga.id_digest(n::text), ('x' || left(md5(n::text), 16))::bit(64)::bigint
FROM generate_series(1, :finished) n;
INSERT INTO saga.random_tokens SELECT int8range(min(token), max(token), '[]'), array_agg(token)
FROM (SELECT token, row_number() OVER (ORDER BY token) / 240 AS pack
      FROM generate_series(1, :finished) n, hashtextextended(n::text, 0) token) sorted GROUP BY pack;
INSERT INTO saga.sighting SELECT token, 1, now(), 2, true FROM saga.saga WHERE saga_id ^@ 'copy-';
VACUUM ANALYZE;
TABLE costs;
SELECT pg_total_relation_size('saga.sighting') / count(*) AS bytes_a_reference FROM saga.sighting;
