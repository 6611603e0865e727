-- Leaves a saga in every state, named after it. This also runs on every earlier release, so it may use
-- only what the first one had. Timers are long enough never to fire by themselves.
CREATE SCHEMA shop;
CREATE TABLE shop.points (saga_id text PRIMARY KEY);

CREATE FUNCTION shop.award_points(command jsonb) RETURNS jsonb LANGUAGE sql
AS $$ INSERT INTO shop.points VALUES (command->>'saga_id') RETURNING '{}'::jsonb $$;

SELECT saga_define('order', '{
  "deadline": "30 days",
  "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "30 days", "state": "INVENTORY_HELD"},
    {"name": "payment", "queue": "payments", "lookup": "find", "undo": "refund", "undo_lookup": "find_refund",
     "args": {"amount": "$.input.amount"}, "timeout": "1 hour", "state": "PAYMENT_AUTHORIZED"},
    {"name": "allocation", "confirm": "inventory"},
    {"name": "shipping", "queue": "shipping", "lookup": "find", "pivot": true, "timeout": "1 hour",
     "retry": {"delay": "1 hour", "max_delay": "1 hour"}, "state": "SHIPPING_CREATED"},
    {"name": "receipt", "queue": "mail"}
  ]}');

SELECT saga_define('review', '{
  "deadline": "30 days",
  "steps": [
    {"name": "approval", "wait": "10 days", "state": "APPROVED"},
    {"name": "cooling_off", "sleep": "1 hour", "state": "COOLED_OFF"},
    {"name": "notices", "parallel": [{"name": "mail", "queue": "mail", "undo": null},
                                     {"name": "text", "queue": "mail", "undo": null}]},
    {"name": "points", "function": "shop.award_points", "pivot": true}
  ]}');

SELECT saga_restock('SKU-A', 100);

CREATE FUNCTION shop.place(id text, quantity int = 1) RETURNS text LANGUAGE sql AS $$
    SELECT state FROM saga_start('order', id, jsonb_build_object(
        'amount', 45000, 'buyer', '김서연',
        'items', jsonb_build_array(jsonb_build_object('sku', 'SKU-A', 'quantity', quantity))))
$$;

-- Claims the queue's one due command, and answers it.
CREATE FUNCTION shop.answer(queue text, outcome text, retry_after interval = NULL) RETURNS text LANGUAGE sql AS $$
    SELECT r.state FROM saga_claim(ARRAY[queue]) c,
        saga_advance(c.saga_id, c.command, outcome, '{"id": "P-1"}', c.attempt, event_id => 'event-' || c.attempt,
                     retry_after => retry_after) r
$$;

SELECT shop.place('completed');
SELECT shop.answer(queue, 'succeeded') FROM unnest('{payments,shipping,mail}'::text[]) queue;

SELECT shop.place('out-of-stock', 1000);

SELECT shop.place('declined');
SELECT shop.answer('payments', 'rejected');

SELECT shop.place('needs-review');
SELECT shop.answer('payments', 'succeeded'), shop.answer('shipping', 'rejected'), shop.answer('payments', 'rejected');

SELECT shop.place('shipping-retried');
SELECT shop.answer('payments', 'succeeded'), shop.answer('shipping', 'retry');

SELECT shop.place('shipped');
SELECT shop.answer('payments', 'succeeded'), shop.answer('shipping', 'succeeded');

SELECT shop.place('payment-pending');
SELECT shop.answer('payments', 'pending', '1 hour');

SELECT shop.place('payment-leased');
CREATE TABLE shop.leased AS SELECT saga_id, command, attempt, idempotency_key FROM saga_claim('{payments}');

SELECT shop.place(id) FROM unnest('{paid,compensating}'::text[]) id;
SELECT shop.answer('payments', 'succeeded'), shop.answer('payments', 'succeeded');

SELECT shop.place('payment-unknown');
SELECT shop.answer('payments', 'unknown');
SELECT saga_cancel('compensating', 'changed my mind');
SELECT shop.place('payment-queued');

SELECT saga_start('review', id) FROM unnest('{waiting,sleeping}'::text[]) id;
SELECT saga_advance('sleeping', 'approval', 'succeeded');

DO $$
DECLARE
    states text := (SELECT string_agg(DISTINCT state COLLATE "C", ' ' ORDER BY state COLLATE "C") FROM saga_instances);
BEGIN
    ASSERT states = 'ACCEPTED APPROVED CANCELLED COMPENSATING COMPLETED INVENTORY_HELD NEEDS_REVIEW PAYMENT_AUTHORIZED '
                    'PAYMENT_PENDING PAYMENT_UNKNOWN SHIPPING_CREATED SHIPPING_PENDING', states;
END $$;
