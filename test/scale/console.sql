-- Times the console's searches and lists among a million finished sagas, for docs/console.md.
-- Usage: scripts/with-server psql -Xq [-v finished=N] -f test/scale/console.sql
\set ON_ERROR_STOP on
\if :{?finished} \else \set finished 1000000 \endif
CREATE EXTENSION saga_ext;
\ir ../pgtap/include/shop.sql
\ir ../pgtap/include/finished_sagas.sql
\ir ../pgtap/include/console_queries.sql
\ir timing.sql

INSERT INTO search (what, query) VALUES
    ('a label that a third have', bound(:'by_age', label('shop', 'shop-1'))),
    ('every id of a kind', bound(:'by_id', '{"13": "{o-}"}')),
    ('no filter', bound(:'by_age', '{}')),
    ('an owner that none has', bound(:'by_age', '{"4": "nobody"}'));

CALL shop.start_many(1000);
CALL add_labelled(:finished);
VACUUM ANALYZE;
SELECT what, reads(query), mean_ms(query) AS ms FROM search ORDER BY place;
