-- Mistakes that would fail every later insert or report are refused when they are made.
\ir include/business.sql
SELECT define_purchase(), define_purchase('gift');

CREATE TABLE carts (id int PRIMARY KEY);
SELECT saga_attach('carts', 'purchase', 'id', id_prefix => 'c-', start_on_insert => true);
SELECT throws_ok($$SELECT saga_attach('carts', 'gift', 'id', id_prefix => 'c-', start_on_insert => true)$$, 'SG012',
                 'table "carts" already starts sagas with id_prefix "c-"', 'a row cannot start two sagas of one id');
SELECT lives_ok($$SELECT saga_attach('carts', 'gift', 'id', id_prefix => 'c-')$$, 'one that starts none may share it');
SELECT lives_ok($$SELECT saga_attach('carts', 'purchase', 'id', id_prefix => 'c-', start_on_insert => true)$$,
                'an attachment does not collide with itself');

-- A table of statuses
CREATE ROLE shopkeeper;
CREATE SCHEMA "코드";
GRANT USAGE ON SCHEMA "코드" TO shopkeeper;
CREATE TABLE "코드"."Statuses" ("the name" varchar(20) PRIMARY KEY) PARTITION BY HASH ("the name");
CREATE TABLE even PARTITION OF "코드"."Statuses" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd PARTITION OF "코드"."Statuses" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO "코드"."Statuses" VALUES ('paid'), ('done');
CREATE TABLE orders (id int PRIMARY KEY, status text REFERENCES "코드"."Statuses");
CREATE FUNCTION attach_as(completed text) RETURNS void LANGUAGE sql AS $$
    SELECT saga_attach('orders', 'purchase', 'id', 'status', jsonb_build_object('PAID', 'paid', 'COMPLETED', completed))
$$;
SELECT throws_ok($$SELECT attach_as('dnoe')$$, '23503', 'value "dnoe" violates foreign key constraint "orders_status_fkey"',
                 'a value must be in the table that the column references');
SELECT lives_ok($$SELECT attach_as('done')$$, 'one that is there passes');
ALTER TABLE orders OWNER TO shopkeeper;
SELECT lives_ok($$SELECT attach_as('done')$$, 'also if the owner may not read that table');
GRANT SELECT ON "코드"."Statuses" TO shopkeeper;
ALTER TABLE "코드"."Statuses" ENABLE ROW LEVEL SECURITY;
SELECT lives_ok($$SELECT attach_as('done')$$, 'or a policy hides its rows');

-- A new version with a new state
CREATE FUNCTION define_approval(state text) RETURNS int LANGUAGE sql AS $$
    SELECT saga_define('approval', jsonb_build_object('steps', jsonb_build_array(
        jsonb_build_object('name', 'ask', 'wait', '1 hour', 'state', state), '{"name": "nap", "sleep": "1 hour"}'::jsonb)))
$$;
CREATE TYPE request_state AS ENUM ('ACCEPTED', 'ASK_PENDING', 'APPROVED', 'COMPENSATING', 'NEEDS_REVIEW', 'COMPLETED', 'CANCELLED');
CREATE TABLE requests (id int PRIMARY KEY, state request_state);
CREATE TABLE flags (id int PRIMARY KEY, is_done boolean);
SELECT define_approval('APPROVED');
SELECT saga_attach('requests', 'approval', 'id', 'state', start_on_insert => true),
       saga_attach('flags', 'approval', 'id', 'is_done', '{"COMPLETED": true}'), saga_attach('carts', 'approval', 'id');
SELECT throws_ok($$SELECT define_approval('SIGNED')$$, '22P02', NULL, 'saga_define refuses a state that a table cannot hold');
ALTER TYPE request_state ADD VALUE 'SIGNED';
SELECT is(define_approval('SIGNED'), 2, 'until it can; tables with a map or with no state column do not object');
INSERT INTO requests VALUES (1);
SELECT report('1', 'ask', 'succeeded');
SELECT is(state, 'SIGNED', 'and the state is written') FROM requests;
ALTER TYPE request_state RENAME VALUE 'APPROVED' TO 'GRANTED';
SELECT is(define_approval('GRANTED'), 3, 'an older version''s states do not stand in the way');

SELECT * FROM finish();
