-- A business row that refuses its state, falls behind, or is older than its saga.
\ir include/business.sql
SELECT define_purchase();
CREATE ROLE shop;
CREATE ROLE analyst;
SELECT saga_grant('shop', 'app'), saga_grant('analyst', 'reader');

CREATE FUNCTION error_of(statement text, role text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text; hint text; context text;
BEGIN
    PERFORM set_config('role', role, true);
    EXECUTE statement;
    RESET ROLE;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT, context = PG_EXCEPTION_CONTEXT;
    RETURN concat_ws(' ', SQLSTATE, SQLERRM, detail, hint, context);
END $$;

CREATE FUNCTION problem() RETURNS text LANGUAGE plpgsql SET role = analyst AS $$
BEGIN
    RETURN (SELECT detail FROM saga_health WHERE check_name = 'attached' AND NOT ok);
END $$;

CREATE TABLE orders (id int PRIMARY KEY, email text, fault text, state text,
                     CONSTRAINT frozen CHECK (fault IS DISTINCT FROM 'check' OR state <> 'PAID'));
CREATE FUNCTION apply_fault() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF new.fault = 'raise' THEN RAISE 'frozen: %', new USING HINT = new.email; END IF;
    IF new.fault = 'cast' THEN PERFORM new.email::int; END IF;
    IF new.fault = 'skip' THEN RETURN NULL; END IF;
    IF new.fault = 'keep' THEN RETURN old; END IF;
    RETURN new;
END $$;
SELECT saga_attach('orders', 'purchase', 'id', 'state', start_on_insert => true);
INSERT INTO orders SELECT n, 'kim@example.com', fault
FROM unnest('{NULL,check,raise,NULL,cast,skip,keep,NULL}'::text[]) WITH ORDINALITY f (fault, n);
CREATE TRIGGER apply_fault BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION apply_fault();

CREATE TABLE errors AS SELECT fault, error_of(format($$SELECT report('%s', 'payment', 'succeeded')$$, id), 'shop') AS error
FROM orders WHERE fault IS NOT NULL;
SELECT results_eq('SELECT fault, left(error, 5) FROM errors ORDER BY 1',
                  $$VALUES ('cast', '22P02'), ('check', '23514'), ('keep', 'SG008'), ('raise', 'P0001'), ('skip', 'SG008')$$,
                  'each refusal keeps its SQLSTATE, and a trigger cannot swallow the state');
SELECT is_empty($$SELECT error FROM errors WHERE error ~ 'kim@'$$, 'none shows the row');
SELECT matches(error, 'check constraint "frozen"', 'a constraint is named') FROM errors WHERE fault = 'check';
SELECT matches(error_of($$SELECT report('3', 'payment', 'succeeded')$$, 'none'), '^P0001 a trigger of table "orders" raised SQLSTATE P0001 frozen:',
               'whoever may read the table gets its trigger''s own words, as the detail');

SET ROLE shop;
CREATE TEMP TABLE results AS SELECT * FROM saga_advance_many((
    SELECT jsonb_agg(jsonb_build_object('saga_id', n::text, 'command', 'payment', 'outcome', 'succeeded', 'event_id', 'e'))
    FROM generate_series(1, 9) n));
RESET ROLE;
SELECT is(string_agg(disposition, ' ' ORDER BY saga_id), 'applied refused refused applied refused refused refused applied invalid',
          'in a batch they fail alone') FROM results;
SELECT matches(reason, '^the business row of saga "2" refused state PAID: .*"frozen"$', 'and say why') FROM results WHERE saga_id = '2';
SELECT is_empty($$SELECT FROM results WHERE reason ~ 'kim@'$$, 'without the row');
SELECT is(string_agg(concat(id, ':', i.version, o.state), ' ' ORDER BY id), '1:2PAID 2:1ACCEPTED 3:1ACCEPTED 4:2PAID',
          'nothing of a refused report is kept') FROM orders o JOIN saga_instances i ON saga_id = id::text WHERE id <= 4;
DROP TRIGGER apply_fault ON orders;
SELECT is(disposition, 'applied', 'so the same event can come again') FROM saga_advance('3', 'payment', 'succeeded', event_id => 'e');

CREATE TABLE carts (id int PRIMARY KEY, state text, CHECK (id <> 2 OR state IS NULL));
SELECT saga_attach('carts', 'purchase', 'id', 'state', id_prefix => 'c');
INSERT INTO carts VALUES (1), (2);
SELECT is(ARRAY(SELECT disposition FROM saga_start_many('[{"definition": "purchase", "saga_id": "c1"},
                                                          {"definition": "purchase", "saga_id": "c2"}]')),
          '{applied,refused}', 'a start is refused alone too');

-- Rows that fall behind
SELECT is(problem(), NULL, 'all rows are up to date');
SET session_replication_role = replica;
UPDATE orders SET state = 'edited' WHERE id = 4;
RESET session_replication_role;
SELECT matches(problem(), '^Rows of table public.orders that do not show their saga''s state: 1. The first is of "4"', 'one is not');
SELECT complete('4');

ALTER TABLE orders DISABLE TRIGGER saga_purchase_row;
SELECT matches(problem(), 'attaches table public.orders to "purchase" is dropped or disabled', 'a trigger is off');
ALTER TABLE orders ENABLE TRIGGER saga_purchase_row;

CREATE TABLE orders_new (LIKE orders INCLUDING INDEXES);
INSERT INTO orders_new TABLE orders;
ALTER TABLE orders RENAME TO orders_old;
SELECT is(problem(), NULL, 'a rename alone is harmless');
ALTER TABLE orders_new RENAME TO orders;
SELECT matches(problem(), '^Table public.orders is not attached to "purchase"', 'a copy under its name is not');
SELECT throws_ok('DROP TABLE orders_old', 'SG008', NULL, 'the attached table cannot be dropped while sagas need it');
SELECT saga_cancel(saga_id), report(saga_id, 'payment', 'rejected') FROM saga_instances WHERE state = 'ACCEPTED';
SELECT complete(saga_id) FROM saga_instances WHERE NOT finished;
DROP TABLE orders_old;
SELECT matches(problem(), '^Table public.orders is not attached', 'once it is gone, saga_health still knows');
SELECT saga_attach('orders', 'purchase', 'id', 'state', start_on_insert => true);
SELECT is_empty('SELECT id FROM orders o JOIN saga_instances i ON saga_id = id::text WHERE o.state <> i.state',
                'saga_attach repairs the rows of finished sagas');
SELECT is(problem(), NULL, 'and all is well');

DROP TABLE carts;
CREATE TABLE carts (id int);
SELECT isnt(problem(), NULL, 'a table is made again without its attachment');
SELECT saga_detach('carts', 'purchase');
SELECT is(problem(), NULL, 'saga_detach says that this is meant');

-- Rows that are not new orders
CREATE FUNCTION started(prefix text) RETURNS text
RETURN (SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_instances WHERE starts_with(saga_id, prefix));

INSERT INTO orders (id, state) VALUES (901, 'COMPLETED'), (902, NULL), (903, 'cancelled'), (904, 'new'), (905, 'ACCEPTED');
SELECT is(started('90'), '902 904 905', 'a row that says it has finished starts no saga');
SELECT is(state, 'COMPLETED', 'and keeps its value') FROM orders WHERE id = 901;
SELECT throws_ok(format('INSERT INTO orders (id, state) VALUES (906, %L)', state), 'SG008', NULL, 'one that says ' || state || ' is refused')
FROM unnest('{PAID,COMPENSATING,NEEDS_REVIEW,SHIPPING_PENDING,PAYMENT_UNKNOWN,SHIPPING_UNKNOWN}'::text[]) state;

SELECT saga_define('renamed', format('{"steps": [{"name": "look", "wait": "1 day", "state": "SEEN_%1$s"},
    {"name": "pay", "queue": "payments", "undo": "refund", "state": "PAID_%1$s"},
    {"name": "ship_%1$s", "queue": "shipping", "pivot": true}]}', n)::jsonb) FROM generate_series(1, 3) n;
CREATE TABLE imports (id int PRIMARY KEY, state text);
SELECT saga_attach('imports', 'renamed', 'id', 'state', id_prefix => 'i', start_on_insert => true);
SELECT throws_ok(format('INSERT INTO imports VALUES (1, %L)', state), 'SG008', NULL, state || ' of an earlier version is refused')
FROM unnest('{PAID_1,PAID_2,SHIP_1_PENDING}'::text[]) state;
INSERT INTO imports VALUES (2, 'SEEN_1'), (3, 'PAY_PENDING'), (4, 'new');
SELECT is(started('i'), 'i2 i3 i4', 'but not a state from before the first call');

CREATE TABLE archive AS SELECT * FROM orders WHERE id = 4;
DELETE FROM orders WHERE id = 4;
SELECT saga_purge('0');
INSERT INTO orders TABLE archive;
SELECT is(started('4'), NULL, 'a row comes back from an archive after its saga was purged');
DELETE FROM orders WHERE id = 4;
SELECT throws_ok('INSERT INTO orders (id) VALUES (4)', 'SG004', NULL, 'and its key serves no new order');

CREATE TYPE stage AS ENUM ('open', 'paid', 'done');
CREATE TABLE mapped (id int PRIMARY KEY, stage stage DEFAULT 'open', is_paid boolean);
SELECT saga_attach('mapped', 'purchase', 'id', 'stage', '{"PAID": "paid", "COMPLETED": "done", "CANCELLED": "open"}', 'm', true);
INSERT INTO mapped VALUES (1, DEFAULT), (2, 'done');
SELECT is(started('m'), 'm1', 'a mapped value counts too, unless it is the default');
SELECT saga_attach('mapped', 'purchase', 'id', 'is_paid', '{"COMPLETED": true, "CANCELLED": false}', 'b', true);
INSERT INTO mapped (id, is_paid) VALUES (3, false), (4, true);
SELECT is(started('b'), 'b3', 'or false');

SELECT saga_attach('mapped', 'purchase', 'id', 'stage', '{"PAID": "paid"}', 'm');
SELECT report('m1', 'payment', 'succeeded');
ALTER TYPE stage RENAME VALUE 'paid' TO 'charged';
ALTER TABLE imports DISABLE TRIGGER saga_renamed_row;
SELECT matches(problem(), 'public.imports .* Table public.mapped cannot be compared .*22P02', 'a renamed label silences no other problem');
SELECT saga_detach('mapped', 'purchase');
SET client_min_messages = error;

-- Finished rows that are frozen
CREATE TABLE frozen (id int PRIMARY KEY, fault text, state text, email text DEFAULT 'kim@example.com');
INSERT INTO frozen VALUES (1, 'skip', 'ARCHIVED'), (2, NULL, 'DELIVERED'), (3, 'raise', 'ARCHIVED'), (4, 'raise', NULL);
CREATE TRIGGER apply_fault BEFORE UPDATE ON frozen FOR EACH ROW EXECUTE FUNCTION apply_fault();
SELECT saga_start('purchase', 'f' || n) FROM generate_series(1, 4) n;
SELECT complete('f' || n) FROM generate_series(1, 3) n;
PREPARE attach AS SELECT saga_attach('frozen', 'purchase', 'id', 'state', id_prefix => 'f');
SELECT throws_like('attach', '%"frozen" raised%', 'the row of an unfinished saga must take its state');
UPDATE frozen SET fault = NULL WHERE id = 4;
SELECT lives_ok('attach', 'that of a finished one need not');
SELECT is(string_agg(state, ' ' ORDER BY id), 'ARCHIVED COMPLETED ARCHIVED ACCEPTED', 'and the others are written') FROM frozen;

SELECT * FROM finish();
