\set ECHO none
\i sql/include/prelude.sql
-- The _many calls answer in the order given, and a bad element stops no other.
SELECT define_order(), saga_restock('A', 5);
SELECT * FROM saga_start_many(jsonb_build_array(
    jsonb_build_object('definition', 'order', 'saga_id', 'z', 'input', basket()),
    jsonb_build_object('definition', 'order', 'saga_id', 'a', 'input', basket(), 'meta', null),
    jsonb_build_object('definition', 'order', 'saga_id', 'z', 'input', basket()),
    jsonb_build_object('definition', 'order', 'saga_id', 'z', 'input', basket() || '{"amount": 1}'),
    jsonb_build_object('definition', 'ordr', 'saga_id', 'b', 'input', basket()),
    jsonb_build_object('definition', 'order', 'saga_id', 'c'),
    jsonb_build_object('definition', 'order', 'saga_id', 'c', 'input', basket()),
    jsonb_build_object('definition', 'order', 'input', basket()),
    jsonb_build_object('definition', 'order', 'saga_id', '', 'input', basket()),
    jsonb_build_object('definition', 'order', 'saga_id', 'd', 'input', basket(), 'imput', 1),
    jsonb_build_object('definition', 'order', 'saga_id', '{}'::jsonb, 'input', basket()),
    7, null));
SELECT saga_id, state FROM saga_instances ORDER BY saga_id;
SELECT count(*) FROM saga_claim('{payments}', 10);

SELECT * FROM saga_advance_many('[
    {"saga_id": "z", "command": "payment", "outcome": "succeeded", "attempt": 1, "event_id": "e1", "result": {"id": 1}},
    {"saga_id": "a", "command": "payment", "outcome": "retry", "attempt": 1, "retry_after": "1 hour", "event_id": null},
    {"saga_id": "z", "command": "payment", "outcome": "rejected", "event_id": "e1"},
    {"saga_id": "z", "command": "shipping", "outcome": "succeeded"},
    {"saga_id": "nobody", "command": "payment", "outcome": "succeeded"},
    {"saga_id": "c", "command": "paymnt", "outcome": "succeeded"},
    {"saga_id": "c", "command": "payment", "outcome": "success"},
    {"saga_id": "c", "command": "payment"},
    {"saga_id": "c", "command": "payment", "outcome": "retry", "attempt": "one"},
    {"saga_id": "c", "command": "payment", "outcome": "retry", "attempt": 1.5},
    {"saga_id": "c", "command": "payment", "outcome": "retry", "attempt": 1e30},
    {"saga_id": "c", "command": "payment", "outcome": "retry", "attempt": 1, "retry_after": "soon"},
    {"saga_id": "c", "command": "payment", "outcome": "rejected", "atempt": 1},
    [],
    {"saga_id": "c", "command": "payment", "outcome": "rejected", "attempt": 1}]');
SELECT saga_id, state FROM saga_instances ORDER BY saga_id;
SELECT sku, available, reserved, confirmed FROM saga_stock;

SELECT count(*) FROM saga_start_many('[]');
SELECT count(*) FROM saga_advance_many('[]');
SELECT fails('22023', $$SELECT saga_start_many('{}')$$);
SELECT fails('22023', $$SELECT saga_advance_many('1')$$);
SELECT fails('22004', $$SELECT saga_advance_many(NULL)$$);
ROLLBACK;
