-- Measures feeds beside a million finished sagas and 50,000 open orders.
-- Usage: scripts/with-server psql -Xq [-v finished=N] -f test/scale/stock.sql
\set ON_ERROR_STOP on
\if :{?finished} \else \set finished 1000000 \endif
CREATE EXTENSION saga_ext;
\ir ../pgtap/include/shop.sql
\ir ../pgtap/include/finished_sagas.sql
\ir timing.sql

CREATE FUNCTION feed(what text, skus int, on_hand bigint, OUT feed text, OUT cpu_ms numeric, OUT memory_mb int) LANGUAGE plpgsql AS $$
DECLARE
    began numeric := cpu_ms();
BEGIN
    PERFORM count(saga_set_stock('S' || lpad(n::text, 6, '0'), on_hand)) FROM generate_series(1, skus) n;
    feed := format('%s SKUs, %s', skus, what);
    cpu_ms := round(cpu_ms() - began, 1);
    memory_mb := substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::int / 1024;
END $$;

SELECT * FROM feed('new', 100000, 10);
SELECT * FROM feed('changed', 100000, 20);
SELECT * FROM feed('changed', 1, 19);

CALL shop.copy_finished(:finished);
SELECT format($$SELECT count(*) FROM saga_start_many((SELECT jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', 'open-' || n,
    'input', jsonb_build_object('amount', 1, 'name', '', 'items', jsonb_build_array(
        jsonb_build_object('sku', 'S' || lpad(n::text, 6, '0'), 'quantity', 1))))) FROM generate_series(%s, %s) n));
    SELECT count(*) FROM saga_advance_many((SELECT jsonb_agg(jsonb_build_object('saga_id', 'open-' || n, 'command', 'payment',
        'outcome', 'succeeded')) FROM generate_series(%1$s, %2$s) n))$$, first, first + 9999)
FROM generate_series(1, 40001, 10000) first \gexec
VACUUM ANALYZE;
SELECT current_setting('saga.time_shift') AS shift \gset
\connect
SET saga.time_shift = :'shift';

SELECT * FROM feed('changed', 1, 21);
SELECT * FROM feed('changed', 10000, 22);
SELECT * FROM feed('changed', 100000, 23);
SELECT * FROM feed('unchanged', 100000, 23);
SELECT available, confirmed, count(*) FROM saga_stock GROUP BY 1, 2 ORDER BY 1, 2;
