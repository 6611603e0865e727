-- A batch writes its holds, cases and event ids together, with the result of one report after another.
\ir include/business.sql

SELECT saga_restock('A', 10);
SELECT saga_define('order', '{"steps": [{"name": "stock", "hold": "$.input.items"}, {"name": "pay", "queue": "pay", "undo": "refund"},
                                        {"name": "keep", "confirm": "stock"}, {"name": "ship", "queue": "ship", "pivot": true}]}');
SELECT saga_start_many(jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', id,
                                                    'input', '{"items": [{"sku": "A", "quantity": 1}]}'::jsonb)))
FROM unnest('{a, b, c}'::text[]) id;
SELECT is(count(DISTINCT generation), 3::bigint, 'each hold of a batch has its own generation') FROM saga_holds;

SELECT saga_claim('{pay}', 3);
SELECT results_eq($$SELECT disposition = 'duplicate' FROM saga_advance_many('[
    {"saga_id": "a", "command": "pay", "outcome": "succeeded", "event_id": "e"},
    {"saga_id": "a", "command": "pay", "outcome": "rejected", "event_id": "e"},
    {"saga_id": "a", "command": "typo", "outcome": "rejected", "event_id": "e"},
    {"saga_id": "a", "command": "ship", "outcome": "rejected", "event_id": "e"},
    {"saga_id": "b", "command": "pay", "outcome": "error", "attempt": 1, "event_id": "e"},
    {"saga_id": "b", "command": "pay", "outcome": "succeeded"},
    {"saga_id": "c", "command": "pay", "outcome": "error", "attempt": 1}]')$$,
    '{f, t, f, f, f, f, f}'::boolean[], 'an event id is a duplicate only for the same saga and command');
SELECT set_eq($$SELECT saga_id || ' ' || consumer FROM saga_inbox$$, '{a pay, a ship, b pay}'::text[], 'and is noted for no unknown command');
SELECT set_eq($$SELECT saga_id || ' ' || coalesce(resolution, 'open') FROM saga_cases$$, '{b settled, c open}'::text[],
              'a case can open and close in one call');
SELECT set_eq($$SELECT saga_id || ' ' || status FROM saga_holds$$, '{a confirmed, b confirmed, c held}'::text[], 'holds are confirmed together');

SELECT saga_define('asked', '{"steps": [{"name": "stock", "hold": "$.input.items"}, {"name": "first", "wait": "1 hour"},
                                        {"name": "keep", "confirm": "stock"}, {"name": "second", "wait": "1 hour"}]}');
SELECT saga_start('asked', 'd', '{"items": [{"sku": "A", "quantity": 4}]}');
SELECT saga_advance_many('[{"saga_id": "d", "command": "first", "outcome": "succeeded"},
                           {"saga_id": "d", "command": "second", "outcome": "rejected"}]');
SELECT is(status, 'released', 'a hold can be confirmed and released in one call') FROM saga_holds WHERE saga_id = 'd';
SELECT is((available, reserved, confirmed), (7::bigint, 1::bigint, 2::bigint), 'and its stock comes back once') FROM saga_stock;

SELECT * FROM finish();
