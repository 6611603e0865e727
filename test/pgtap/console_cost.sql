-- The console's searches do not read the finished sagas. test/scale/console.sql times them among a million.
\ir include/shop.sql
\ir include/finished_sagas.sql
\ir include/console_queries.sql
SELECT plan(8);

CALL add_labelled(30000);
VACUUM ANALYZE;
SELECT cmp_ok(reads(query), '<', 5000::numeric, 'searching for ' || what) FROM search ORDER BY place;
