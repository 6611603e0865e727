-- An attached table from day to day.
\ir include/business.sql
SELECT define_purchase();

CREATE TYPE order_status AS ENUM ('draft', 'placed', 'paid', 'done', 'void');
CREATE TABLE orders (id bigint PRIMARY KEY, amount int, status order_status NOT NULL DEFAULT 'draft');
CREATE FUNCTION attach(start boolean, on_write text = 'refuse') RETURNS void LANGUAGE sql AS $$
    SELECT saga_attach('orders', 'purchase', 'id', 'status',
                       '{"ACCEPTED": "placed", "PAID": "paid", "COMPLETED": "done", "CANCELLED": "void"}',
                       'o-', start, on_write)
$$;
CREATE FUNCTION status_of(key bigint) RETURNS text LANGUAGE sql AS 'SELECT status::text FROM orders WHERE id = key';

INSERT INTO orders VALUES (1), (2), (3);
SELECT saga_start('purchase', 'o-1');
SELECT attach(false);
SELECT is(status_of(1), 'placed', 'a running saga shows as soon as its table is attached');
SELECT is(status_of(2), 'draft', 'a row without a saga is left alone');
SELECT saga_start('purchase', 'o-2');
SELECT is(status_of(2), 'placed', 'a start writes the state');
SELECT report('o-2', 'payment', 'succeeded');
SELECT is(status_of(2), 'paid', 'so does a report');
SELECT is((saga_cancel('o-2')).state, 'COMPENSATING', 'a state that is not mapped');
SELECT is(status_of(2), 'paid', 'leaves the column alone');
SELECT report('o-2', 'payment.undo', 'succeeded');
SELECT is(status_of(2), 'void', 'the next one is written');
DO $$ BEGIN PERFORM complete('o-1'); RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END $$;
SELECT is(status_of(1), 'placed', 'the row is rolled back with its saga');

SELECT saga_start('purchase', 'o-3');
SET saga.time_shift = '2 days';
SELECT saga_sweep();
SELECT is(status_of(1) || ' ' || status_of(3), 'void void', 'the sweep writes too');
RESET saga.time_shift;

-- Other writers
INSERT INTO orders VALUES (4);
SELECT saga_start('purchase', 'o-4');
SELECT throws_ok($$UPDATE orders SET status = 'done' WHERE id = 4$$, 'SG008',
                 'cannot change column "status" of table "orders"', 'another write is refused');
SELECT throws_ok($$INSERT INTO orders VALUES (4) ON CONFLICT (id) DO UPDATE SET status = 'done'$$, 'SG008', NULL,
                 'also by an upsert');
SELECT throws_ok($$MERGE INTO orders USING (SELECT) s ON id = 4 WHEN MATCHED THEN UPDATE SET status = 'done'$$,
                 'SG008', NULL, 'or a MERGE');
SELECT lives_ok($$UPDATE orders SET amount = 5, status = status, id = id$$, 'a write that changes neither is not');

CREATE FUNCTION force_done() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.status = 'done'; RETURN NEW; END $$;
CREATE TRIGGER z BEFORE UPDATE OF amount ON orders FOR EACH ROW EXECUTE FUNCTION force_done();
SELECT throws_ok($$UPDATE orders SET amount = 6 WHERE id = 4$$, 'SG008', NULL, 'a later trigger cannot change it');
DROP TRIGGER z ON orders;

CREATE FUNCTION update_other_row() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN UPDATE orders SET status = 'done' WHERE id = 1; RETURN NULL; END $$;
CREATE TRIGGER update_other_row AFTER UPDATE ON orders FOR EACH ROW WHEN (NEW.id = 4) EXECUTE FUNCTION update_other_row();
SELECT throws_ok($$SELECT complete('o-4')$$, 'SG008', NULL, 'nor one that the saga''s own write fires');
DROP TRIGGER update_other_row ON orders;
SELECT throws_ok($$UPDATE orders SET status = 'done' WHERE id = 4$$, 'SG008', NULL, 'an error leaves no door open');

SELECT attach(false, 'ignore');
UPDATE orders SET amount = 7, status = 'draft' WHERE id = 4;
SELECT is((amount, status)::text, '(7,placed)', '"ignore" saves the other columns') FROM orders WHERE id = 4;
SELECT is(count(*), 4::bigint, 'a second attach replaces the first') FROM pg_trigger WHERE tgrelid = 'orders'::regclass;

-- Rows that come and go
SELECT throws_ok($$DELETE FROM orders WHERE id = 4$$, 'SG008',
                 'cannot delete a row of table "orders" while saga "o-4" is unfinished', 'a running saga keeps its row');
SELECT throws_ok($$UPDATE orders SET id = 40 WHERE id = 4$$, 'SG008', NULL, 'and its key');
SELECT throws_ok($$TRUNCATE orders$$, 'SG008', NULL, 'and its table');
SELECT lives_ok($$DELETE FROM orders WHERE id = 2$$, 'a finished one does not');

SELECT saga_start('purchase', 'o-5'), report('o-5', 'payment', 'succeeded');
INSERT INTO orders VALUES (5);
SELECT is(status_of(5), 'paid', 'a row that comes after its saga catches up');
SELECT saga_start('purchase', 'o-6');
UPDATE orders SET id = 6 WHERE id = 3;
SELECT is(status_of(6), 'placed', 'so does one that is given its key');

CREATE TABLE before AS TABLE orders;
SELECT is(complete((saga_start('purchase', id)).saga_id), 'PAID COMPLETED', format('saga "%s" runs without a row', id))
FROM unnest('{o-99, o-04, o-+4, "o- 4", o-x, o-, 4, x-4, o-99999999999999999999}'::text[]) id;
SELECT define_purchase('other'), saga_start('other', 'o-7');
INSERT INTO orders VALUES (7);
SELECT complete('o-7');
SELECT is(status_of(7), 'draft', 'a saga of another definition is not the row''s');
SELECT set_eq('SELECT * FROM orders WHERE id <> 7', 'SELECT * FROM before', 'and none of them touched a row');
SELECT complete('o-4'), complete('o-5'), complete('o-6'), saga_start('purchase', 'o-98');
SELECT lives_ok($$TRUNCATE orders$$, 'a table without running sagas can be emptied');

-- start_on_insert
SELECT attach(true);
INSERT INTO orders VALUES (10, 4500);
SELECT is(status_of(10), 'placed', 'an INSERT starts the saga');
SELECT is(payload, '{"id": 10, "amount": 4500, "status": "draft"}', 'with the row as input and a command on offer')
FROM saga_claim('{payments}', 100) WHERE saga_id = 'o-10';
COPY orders (id, amount) FROM stdin;
11	1
12	2
\.
SELECT is(status_of(11) || ' ' || status_of(12), 'placed placed', 'so does COPY');
INSERT INTO orders VALUES (12), (13) ON CONFLICT DO NOTHING;
MERGE INTO orders USING (VALUES (13), (14)) s (key) ON id = key WHEN NOT MATCHED THEN INSERT VALUES (key);
WITH first AS (INSERT INTO orders VALUES (15)) INSERT INTO orders VALUES (16);
SELECT is(count(*), 4::bigint, 'and every other kind of insert') FROM orders WHERE id > 12 AND status = 'placed';

SELECT throws_ok($$INSERT INTO orders SELECT generate_series(100, 900) UNION ALL SELECT 99$$, 'SG004', NULL,
                 'a new row cannot inherit the outcome of an old saga');
SELECT is_empty($$SELECT FROM saga_instances WHERE saga_id = 'o-100'$$, 'and its statement starts nothing');
INSERT INTO orders VALUES (50, 100);
SELECT complete('o-50'), saga_erase('o-50');
DELETE FROM orders WHERE id = 50;
SELECT throws_ok($$INSERT INTO orders VALUES (50, 999)$$, 'SG004', NULL, 'nor that of one whose input was erased');
INSERT INTO orders SELECT generate_series(1000, 3200);
SELECT is(count(*), 2201::bigint, 'a long INSERT starts each row''s saga')
FROM orders JOIN saga_outbox ON saga_id = 'o-' || id WHERE id >= 1000 AND status = 'placed';

ALTER TABLE orders DISABLE TRIGGER saga_purchase_after;
INSERT INTO orders VALUES (17);
SELECT is(status_of(17), 'placed', 'no row is lost in a batch that nothing would close');
ALTER TABLE orders ENABLE TRIGGER saga_purchase_after;

SET session_replication_role = replica;
INSERT INTO orders VALUES (18, 1, 'done');
UPDATE orders SET status = 'void' WHERE id = 18;
RESET session_replication_role;
SELECT is_empty($$SELECT FROM saga_instances WHERE saga_id = 'o-18'$$, 'replication starts and guards nothing');

-- A trigger of the table that moves another saga of the same batch
CREATE FUNCTION cancel_partner() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM saga_cancel('o-12'), report('o-12', 'payment.undo', 'succeeded'); RETURN NULL; END $$;
CREATE TRIGGER partner AFTER UPDATE ON orders FOR EACH ROW WHEN (NEW.id = 11) EXECUTE FUNCTION cancel_partner();
SELECT count(*) FROM saga_advance_many('[{"saga_id": "o-11", "command": "payment", "outcome": "rejected"},
                                         {"saga_id": "o-12", "command": "payment", "outcome": "succeeded"}]');
SELECT is(status_of(12), 'void', 'a state is not overwritten by an older one');

-- A function step that makes its own saga's row
CREATE TABLE invoices (id text PRIMARY KEY, state text);
CREATE FUNCTION make_invoice(command jsonb) RETURNS jsonb LANGUAGE sql
AS $$ INSERT INTO invoices VALUES (command ->> 'saga_id') RETURNING '{}'::jsonb $$;
SELECT saga_define('billing', '{"steps": [{"name": "make", "function": "public.make_invoice", "undo": null, "state": "MADE"},
                                          {"name": "pay", "wait": "1 hour"}]}');
SELECT saga_attach('invoices', 'billing', 'id', 'state');
CREATE TABLE started AS SELECT * FROM saga_start('billing', 'i1') UNION ALL SELECT * FROM saga_start('billing', 'i2');
SELECT results_eq('SELECT id, state FROM invoices ORDER BY 1', 'SELECT saga_id, state FROM started ORDER BY 1',
                  'a row that a step inserts shows the state after that step');

-- A row that refuses every write
CREATE FUNCTION raise_error() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE division_by_zero; END $$;
CREATE TRIGGER raise_error BEFORE UPDATE ON invoices FOR EACH ROW WHEN (NEW.id = 'i1') EXECUTE FUNCTION raise_error();
SET client_min_messages = error;
SET saga.time_shift = '2 hours';
SELECT lives_ok('SELECT saga_sweep(10000)', 'a row that cannot be written does not stop the sweep');
RESET saga.time_shift;
SELECT is(state, 'CANCELLED', 'the other sagas are swept') FROM invoices WHERE id = 'i2';
SELECT is(array_agg(kind::text COLLATE "default"), '{error}', 'and its own gets a case') FROM saga_cases WHERE saga_id = 'i1';

SELECT saga_detach('orders', 'purchase');
SELECT complete('o-10');
SELECT is(status_of(10), 'placed', 'a detached table is not written');
SELECT lives_ok($$UPDATE orders SET status = 'done' WHERE id = 13; DELETE FROM orders$$, 'nor guarded');
SELECT throws_ok($$SELECT saga_detach('orders', 'purchase')$$, 'SG012', NULL, 'nor can it be detached again');

SELECT * FROM finish();
