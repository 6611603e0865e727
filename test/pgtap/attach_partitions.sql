-- What PostgreSQL does not pass on to partitions by itself: the guard against TRUNCATE, and the right to add one.
\ir include/business.sql
SELECT define_purchase(), define_purchase('return');

CREATE ROLE shopkeeper;
CREATE ROLE heir;
CREATE ROLE stranger;
SELECT saga_grant('shopkeeper', 'admin');
SELECT format('GRANT CREATE ON DATABASE %I TO shopkeeper', current_database()) \gexec
GRANT CREATE ON SCHEMA public TO shopkeeper, heir;

SET ROLE shopkeeper;
CREATE TABLE orders (id int PRIMARY KEY, state text) PARTITION BY RANGE (id);
CREATE TABLE earlier PARTITION OF orders FOR VALUES FROM (10) TO (20);
SELECT saga_attach('orders', 'purchase', 'id', 'state', id_prefix => 'o', start_on_insert => true),
       saga_attach('orders', 'return', 'id', id_prefix => 'r');
CREATE TABLE later PARTITION OF orders FOR VALUES FROM (20) TO (30);
CREATE TABLE "Joined 표" (state text, id int NOT NULL);
ALTER TABLE orders ATTACH PARTITION "Joined 표" FOR VALUES FROM (30) TO (40);
CREATE TABLE branch PARTITION OF orders FOR VALUES FROM (40) TO (50) PARTITION BY HASH (id);
CREATE TABLE leaf PARTITION OF branch FOR VALUES WITH (modulus 1, remainder 0);
CREATE SCHEMA annex CREATE TABLE inside PARTITION OF public.orders FOR VALUES FROM (50) TO (60);
INSERT INTO orders VALUES (10), (20), (30), (40), (50);
RESET ROLE;

SELECT throws_ok('TRUNCATE ' || name, 'SG008', NULL, name || ' keeps the row of an unfinished saga')
FROM unnest(ARRAY['orders', 'earlier', 'later', '"Joined 표"', 'branch', 'leaf', 'annex.inside']) name;
SELECT complete('o20'), saga_start('return', 'r20');
SELECT throws_ok('TRUNCATE later', 'SG008', 'cannot truncate table "later" while saga "r20" is unfinished',
                 'of either definition');
SELECT complete('r20');
SELECT lives_ok('TRUNCATE later', 'a partition can be emptied while sagas run in the others');

CREATE VIEW triggers AS SELECT tgrelid::regclass::text AS relation FROM pg_trigger WHERE starts_with(tgname, 'saga_');
SELECT throws_ok(removal, 'SG008', NULL, removal || ' is refused while a saga needs it')
FROM unnest('{ALTER TABLE orders DETACH PARTITION earlier, DROP TABLE branch}'::text[]) removal;
SELECT complete('o10');
ALTER TABLE orders DETACH PARTITION earlier;
SELECT is_empty($$SELECT FROM triggers WHERE relation = 'earlier'$$, 'a partition that leaves keeps no trigger');
ALTER TABLE orders ATTACH PARTITION earlier FOR VALUES FROM (10) TO (20);
INSERT INTO orders VALUES (11);
SELECT throws_ok('TRUNCATE earlier', 'SG008', NULL, 'and is guarded again when it returns');
SELECT complete('o11');
ALTER TABLE orders DETACH PARTITION earlier CONCURRENTLY;
SELECT is_empty($$SELECT FROM triggers WHERE relation = 'earlier'$$, 'it may also leave concurrently');

REASSIGN OWNED BY shopkeeper TO heir;
DROP OWNED BY shopkeeper;
DROP ROLE shopkeeper;
SET ROLE heir;
SELECT lives_ok('CREATE TABLE newest PARTITION OF orders DEFAULT', 'a new owner without any access can add a partition');
INSERT INTO orders VALUES (99);
SELECT throws_ok('TRUNCATE newest', 'SG008', NULL, 'which is guarded');
RESET ROLE;
SELECT is_empty($$SELECT proname FROM pg_proc WHERE pronamespace = 'saga'::regnamespace
                  AND has_function_privilege('stranger', oid, 'EXECUTE')$$, 'other roles have been given nothing');

SELECT saga_detach('orders', 'return');
SELECT throws_ok('TRUNCATE leaf', 'SG008', NULL, 'the guard stays while any definition is attached');
SELECT saga_detach('orders', 'purchase');
SELECT is_empty('TABLE triggers', 'and goes with the last');

SELECT * FROM finish();
