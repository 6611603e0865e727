-- The tables that can be attached, and what may happen to them afterwards.
\ir include/business.sql
SELECT define_purchase(), define_purchase('return'), define_purchase('주문 ''x''');

-- Keys
CREATE DOMAIN code AS varchar(20);
CREATE TABLE by_int (id int PRIMARY KEY, state text);
CREATE TABLE by_uuid (id uuid PRIMARY KEY, state text);
CREATE TABLE by_text (id text PRIMARY KEY, state text);
CREATE TABLE by_code (id code PRIMARY KEY, state varchar(30));
CREATE FUNCTION run_keyed(relation regclass, keys text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    states text;
    scans bigint;
BEGIN
    EXECUTE format('ANALYZE %s', relation);
    PERFORM saga_attach(relation, 'purchase', 'id', 'state', id_prefix => relation || '/', start_on_insert => true);
    scans := pg_stat_get_xact_numscans(relation);
    EXECUTE format('INSERT INTO %s VALUES (%L), (%L)', relation, keys[1], keys[2]);
    PERFORM complete(relation || '/' || keys[1]);
    PERFORM complete((saga_start('purchase', relation || '/' || keys[3])).saga_id);
    scans := pg_stat_get_xact_numscans(relation) - scans;
    EXECUTE format('SELECT string_agg(state, '' '' ORDER BY state) FROM %s', relation) INTO states;
    RETURN states || ', scans: ' || scans;
END $$;
SELECT is(run_keyed(relation, keys), 'ACCEPTED COMPLETED, scans: 0', relation || ' is reached through its index')
FROM (VALUES ('by_int'::regclass, '{-1, 2, 4294967298}'::text[]),
             ('by_uuid', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11, b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,
                           B0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}'),
             ('by_text', ARRAY['주문''); --', 'a%', 'A%']),
             ('by_code', ARRAY['a', 'b', repeat('b', 30)])) AS cases (relation, keys);
SELECT is(complete((saga_start('purchase', 'by_uuid/zz')).saga_id), 'PAID COMPLETED', 'an id that is no uuid has no row');

-- Names
CREATE SCHEMA "가게 1";
CREATE TABLE "가게 1"."Or""ders %s" (junk int, "번호 $1" int PRIMARY KEY, "select" text);
SELECT saga_attach('"가게 1"."Or""ders %s"', '주문 ''x''', '번호 $1', 'select', '{"PAID": "결제''됨", "COMPLETED": "끝"}',
                   '주문\', true);
INSERT INTO "가게 1"."Or""ders %s" VALUES (0, 1);
SELECT report('주문\1', 'payment', 'succeeded');
SELECT is("select", '결제''됨', 'names and values may be anything') FROM "가게 1"."Or""ders %s";
SELECT throws_ok($$DELETE FROM "가게 1"."Or""ders %s"$$, 'SG008', NULL, 'and are guarded');

ALTER SCHEMA "가게 1" RENAME TO shop;
ALTER TABLE shop."Or""ders %s" RENAME TO renamed;
ALTER TABLE shop.renamed RENAME "번호 $1" TO id;
ALTER TABLE shop.renamed RENAME "select" TO state;
ALTER TABLE shop.renamed DROP junk;
CREATE SCHEMA "가게 1" CREATE TABLE "Or""ders %s" ("번호 $1" int, "select" text);
INSERT INTO "가게 1"."Or""ders %s" VALUES (1, 'untouched');
SELECT report('주문\1', 'shipping', 'succeeded');
SELECT is(state, '끝', 'an attachment follows renames') FROM shop.renamed;
SELECT is("select", 'untouched', 'and not the old name') FROM "가게 1"."Or""ders %s";

-- Partitions, and two definitions on one table
CREATE TABLE orders (id bigint, region text, state text, return_state text, PRIMARY KEY (id, region))
PARTITION BY LIST (region);
CREATE TABLE orders_kr PARTITION OF orders FOR VALUES IN ('kr');
INSERT INTO orders VALUES (1, 'kr', 'legacy');
SELECT saga_attach('orders', 'purchase', 'id', 'state', id_prefix => 'o', start_on_insert => true);
SELECT saga_attach('orders', 'return', 'id', 'return_state', id_prefix => 'r');
CREATE TABLE orders_us (return_state text, state text, region text NOT NULL, id bigint NOT NULL);
ALTER TABLE orders ATTACH PARTITION orders_us FOR VALUES IN ('us');
CREATE VIEW listed AS SELECT string_agg(concat_ws(':', id, region, state, return_state), ' ' ORDER BY id) AS rows FROM orders;

INSERT INTO orders VALUES (2, 'kr'), (3, 'us');
INSERT INTO orders_us (id, region) VALUES (4, 'us');
SELECT is(rows, '1:kr:legacy 2:kr:ACCEPTED 3:us:ACCEPTED 4:us:ACCEPTED', 'every partition starts sagas') FROM listed;
SELECT complete('o3'), saga_start('return', 'r3');
SELECT count(*) FROM saga_advance_many('[{"saga_id": "o2", "command": "payment", "outcome": "succeeded"},
                                         {"saga_id": "r3", "command": "payment", "outcome": "succeeded"}]');
SELECT is(rows, '1:kr:legacy 2:kr:PAID 3:us:COMPLETED:PAID 4:us:ACCEPTED', 'each definition has its column') FROM listed;
SELECT throws_ok($$UPDATE orders_us SET state = 'x'$$, 'SG008', NULL, 'a partition is guarded');
SELECT throws_ok($$DELETE FROM orders_us WHERE id = 3$$, 'SG008', NULL, 'either saga keeps the row');

UPDATE orders SET region = CASE region WHEN 'kr' THEN 'us' ELSE 'kr' END;
SELECT is(rows, '1:us:legacy 2:us:PAID 3:kr:COMPLETED:PAID 4:kr:ACCEPTED', 'rows move between partitions') FROM listed;
SELECT is_empty($$SELECT FROM saga_instances WHERE saga_id = 'o1'$$, 'and an old order is not taken for a new one');
MERGE INTO orders USING (VALUES (1), (5)) s (key) ON id = key
WHEN MATCHED THEN UPDATE SET region = 'kr' WHEN NOT MATCHED THEN INSERT VALUES (key, 'kr');
SELECT is(string_agg(state, ' ' ORDER BY id), 'legacy ACCEPTED', 'even when one statement moves and inserts')
FROM orders WHERE id IN (1, 5);
SELECT throws_ok($$UPDATE orders SET region = 'kr', state = 'x' WHERE id = 2$$, 'SG008', NULL, 'a move changes no state');
SELECT throws_ok($$UPDATE orders SET region = 'kr', id = 20 WHERE id = 2$$, 'SG008', NULL, 'and no key');

SELECT saga_detach('orders', 'return'), complete('r3'), complete('o2');
SELECT alike(rows, '%2:us:COMPLETED 3:kr:COMPLETED:PAID%', 'detaching one definition leaves the other') FROM listed;

CREATE TABLE by_state (id int, state text DEFAULT 'new') PARTITION BY LIST (state);
CREATE INDEX ON by_state (id);
CREATE TABLE archive PARTITION OF by_state FOR VALUES IN ('COMPLETED');
CREATE TABLE live PARTITION OF by_state DEFAULT;
SELECT saga_attach('by_state', 'purchase', 'id', 'state', id_prefix => 's', start_on_insert => true);
INSERT INTO by_state VALUES (1);
SELECT complete('s1');
SELECT is(count(*), 1::bigint, 'the state itself may move a row') FROM archive;

-- Drops
INSERT INTO by_int VALUES (3), (4);
SELECT throws_ok('ALTER TABLE by_int DROP state', '2BP01', NULL, 'an attached column is not dropped by accident');
ALTER TABLE by_int DROP state CASCADE;
SELECT is(complete('by_int/3'), 'PAID COMPLETED', 'a saga outlives its column');
SELECT lives_ok($$SELECT saga_detach('by_int', 'purchase')$$, 'and what is left can be detached');
SELECT saga_attach('by_int', 'purchase', 'id', id_prefix => 'by_int/');
SELECT throws_ok('DELETE FROM by_int', 'SG008', NULL, 'a table needs no state column to be guarded');
SELECT throws_ok('DROP TABLE by_int', 'SG008', NULL, 'nor is it dropped while a saga needs it');
SELECT saga_detach('by_int', 'purchase');
DROP TABLE by_int;
SELECT is(complete('by_int/4'), 'PAID COMPLETED', 'a saga outlives its table');

-- Roles
CREATE ROLE shopkeeper;
CREATE ROLE clerk;
SELECT saga_grant('shopkeeper', 'admin'), saga_grant('clerk', 'worker');
CREATE SCHEMA own AUTHORIZATION shopkeeper;
GRANT USAGE ON SCHEMA own TO clerk;
SET ROLE shopkeeper;
SET search_path = own, public;
SELECT throws_ok($$SELECT saga_attach('by_text', 'return', 'id')$$, '42501', NULL, 'only its owner attaches a table');
SELECT throws_ok($$SELECT saga_detach('by_text', 'purchase')$$, '42501', NULL, 'or detaches it');
CREATE TABLE sales (id int PRIMARY KEY, state text) PARTITION BY RANGE (id);
CREATE TABLE audit (who text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN INSERT INTO audit VALUES (current_user); RETURN NULL; END $$;
CREATE TRIGGER note AFTER UPDATE ON sales FOR EACH ROW EXECUTE FUNCTION note();
SELECT saga_attach('sales', 'purchase', 'id', 'state', id_prefix => 'sale', start_on_insert => true);
SELECT lives_ok('CREATE TABLE sales_all PARTITION OF sales DEFAULT', 'the owner can add a partition');
ALTER TABLE sales ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY insert_only ON sales FOR INSERT WITH CHECK (true);
GRANT INSERT ON sales TO clerk;
RESET search_path;
SET ROLE clerk;
CREATE TEMP TABLE audit (who text);
INSERT INTO own.sales VALUES (1);
SELECT complete('sale1');
RESET ROLE;
SELECT is(state, 'COMPLETED', 'a worker needs no right to the row, whatever the policies') FROM own.sales;
SELECT is(array_agg(who), '{shopkeeper, shopkeeper, shopkeeper}', 'triggers run as the owner, under the owner''s path')
FROM own.audit;

-- Mistakes
CREATE TYPE mood AS ENUM ('good');
CREATE TABLE t (id int PRIMARY KEY, plain int, price numeric UNIQUE, mood mood, short varchar(3), flag boolean,
                checked text CHECK (checked IN ('a', 'b')), twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
CREATE TEMP TABLE scratch (id int PRIMARY KEY);
SELECT throws_ok(format('SELECT saga_attach(%s)', arguments), code, NULL, arguments)
FROM (VALUES ($$NULL, 'purchase', 'id'$$, '22004'), ($$'t', NULL, 'id'$$, '22004'), ($$'t', 'purchase', NULL$$, '22004'),
             ($$0, 'purchase', 'id'$$, '42P01'), ($$'listed', 'purchase', 'rows'$$, '42809'),
             ($$'t', 'nothing', 'id'$$, 'SG002'), ($$'t', 'purchase', 'ctid'$$, '42703'),
             ($$'t', 'purchase', 'id', 'none'$$, '42703'), ($$'t', 'purchase', 'plain'$$, 'SG012'),
             ($$'t', 'purchase', 'price'$$, 'SG012'), ($$'t', 'purchase', 'id', 'id'$$, 'SG012'),
             ($$'t', 'purchase', 'id', 'twice'$$, 'SG012'), ($$'scratch', 'purchase', 'id'$$, 'SG012'),
             ($$'orders_kr', 'return', 'id'$$, 'SG012'), ($$'parent', 'purchase', 'id'$$, 'SG012'),
             ($$'t', 'purchase', 'id', 'mood'$$, '22P02'), ($$'t', 'purchase', 'id', 'short'$$, '22001'),
             ($$'t', 'purchase', 'id', 'mood', '{"PAID": "bad"}'$$, '22P02'),
             ($$'t', 'purchase', 'id', 'mood', '{"PAYED": "good"}'$$, 'SG012'),
             ($$'t', 'purchase', 'id', 'checked', '{"PAID": "c"}'$$, '23514'),
             ($$'t', 'purchase', 'id', 'mood', '{"PAID": null}'$$, '22023'),
             ($$'t', 'purchase', 'id', 'mood', '[]'$$, '22023'), ($$'t', 'purchase', 'id', NULL, '{}'$$, '22023'),
             ($$'t', 'purchase', 'id', on_write => 'allow'$$, '22023'),
             ($$'t', 'purchase', 'id', id_prefix => NULL$$, '22004'),
             ($$'t', 'purchase', 'id', id_prefix => repeat('x', 200)$$, '54000')) AS cases (arguments, code);

SELECT saga_attach('t', 'purchase', 'id', 'plain', '{"ACCEPTED": 10, "PAYMENT_UNKNOWN": 20}', 't', true),
       saga_attach('t', 'return', 'id', 'flag', '{"ACCEPTED": true}', 'tr', true);
INSERT INTO t VALUES (1);
SELECT is((plain, flag)::text, '(10,t)', 'a state may map to a number or a boolean') FROM t;
CREATE TABLE nullable (id text UNIQUE);
SELECT saga_attach('nullable', 'purchase', 'id', start_on_insert => true);
SELECT throws_ok('INSERT INTO nullable VALUES (NULL)', '22004', NULL, 'a row that starts a saga needs a key');

SELECT * FROM finish();
