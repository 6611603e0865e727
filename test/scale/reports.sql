-- Measures the analysts' views beside a million finished sagas of 100 days, for docs/monitoring.md.
-- Usage: scripts/with-server psql -Xq -f test/scale/reports.sql
\set ON_ERROR_STOP on
CREATE EXTENSION saga_ext;
\ir ../pgtap/include/shop.sql
\ir ../pgtap/include/finished_sagas.sql
\ir timing.sql

CALL shop.copy_finished(1000000, days => 100);
INSERT INTO saga.fact (saga_id, amount, currency, labels)
SELECT saga_id, 45000, 'KRW', jsonb_build_object('channel', (ordinal % 4)::text) FROM saga.saga;
CALL shop.start_many(1000);
SELECT count(saga_advance('waiting-' || n, 'payment', 'unknown')) FROM generate_series(1, 1000) n \gset
VACUUM ANALYZE;

-- Counting the reads comes first, and warms the cache.
SELECT query, reads(query), mean_ms(query) AS ms
FROM unnest(ARRAY[
    'SELECT * FROM saga_effects WHERE day = current_date - 2',
    'SELECT * FROM saga_effects WHERE day >= current_date - 7',
    'SELECT * FROM saga_funnel WHERE day = current_date - 2',
    'SELECT * FROM saga_completion WHERE day = current_date - 2',
    'TABLE saga_money_at_risk', 'TABLE saga_backlog', 'TABLE saga_health'
]) query;
