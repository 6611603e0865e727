-- Measures the views before and after a million finished sagas are added.
-- Usage: scripts/with-server psql -Xq [-v finished=N] [-v unfinished=N] -f test/scale/views.sql
\set ON_ERROR_STOP on
\if :{?finished} \else \set finished 1000000 \endif
\if :{?unfinished} \else \set unfinished 1000 \endif
CREATE EXTENSION saga_ext;
\ir ../pgtap/include/shop.sql
\ir ../pgtap/include/finished_sagas.sql
\ir timing.sql

-- Counting the reads comes first, and warms the cache.
CREATE VIEW measurement AS
SELECT place, query, reads(query), mean_ms(query) AS ms
FROM unnest(ARRAY[
    $$SELECT * FROM saga_instances WHERE saga_id = 'o-17'$$,
    $$SELECT * FROM saga_steps WHERE saga_id = 'o-17'$$,
    $$SELECT * FROM saga_history WHERE saga_id = 'o-17'$$,
    $$SELECT saga_explain('o-17')$$,
    'SELECT * FROM saga_cases WHERE closed_at IS NULL',
    'SELECT * FROM saga_instances WHERE NOT finished',
    'TABLE saga_outbox', 'TABLE saga_backlog', 'TABLE saga_overdue', 'TABLE saga_health'
]) WITH ORDINALITY queries (query, place);

CALL shop.start_many(:unfinished);
CALL shop.pass('6 minutes'); -- they are all overdue
VACUUM ANALYZE;
CREATE TABLE few AS TABLE measurement;

CALL shop.copy_finished(:finished);
VACUUM ANALYZE;
CREATE TABLE many AS TABLE measurement;

SELECT query, few.ms AS ms_before, many.ms AS ms_after, few.reads AS reads_before, many.reads AS reads_after
FROM few JOIN many USING (place, query)
ORDER BY place;
