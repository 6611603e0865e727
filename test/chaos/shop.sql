-- A shop with scarce stock and short timeouts, for test/t/faults/chaos.pl.

CREATE FUNCTION quick(steps jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('deadline', '1 minute', 'steps', jsonb_agg(
        CASE WHEN step ? 'queue' THEN '{"timeout": "2 seconds", "retry": {"delay": "50 ms", "max_delay": "1 s"}}'::jsonb ELSE '{}' END
        || CASE WHEN step ? 'undo_lookup' THEN '{"undo_retry": {"delay": "50 ms", "max_delay": "1 s"}}'::jsonb ELSE '{}' END
        || step ORDER BY place))
    FROM jsonb_array_elements(steps) WITH ORDINALITY list (step, place)
$$;

SELECT saga_define('order', '{"publish": "orders"}' || quick($$[
  {"name": "inventory", "hold": "$.input.items", "ttl": "8 seconds", "state": "INVENTORY_HELD"},
  {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment",
   "undo": "refund", "undo_lookup": "find_refund", "args": {"amount": "$.input.amount", "currency": "KRW"},
   "on_reject": {"wait": "2 seconds", "times": 2}, "state": "PAYMENT_AUTHORIZED"},
  {"name": "allocation", "confirm": "inventory"},
  {"name": "notice", "queue": "mail", "lookup": "find_notice", "undo": "retract", "undo_lookup": "find_retraction", "args": {}},
  {"name": "shipping", "queue": "shipping", "action": "create", "lookup": "find_shipment", "pivot": true,
   "args": {"items": "$.input.items", "address": "$.input.address"}},
  {"name": "receipt", "queue": "mail", "action": "send"}]$$));

-- Orders start under version 2, which has no notice, and some are moved to version 1 and back.
SELECT saga_define('order', definition #- '{steps,3}') FROM saga_definitions WHERE name = 'order';

-- A row changes only when its saga has taken the change, so it says what the buyer was promised.
CREATE TABLE orders (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    amount  int NOT NULL,
    items   jsonb NOT NULL,
    address text NOT NULL DEFAULT 'home',
    version int NOT NULL DEFAULT 2,
    status  text
);
CREATE INDEX ON orders (status);
SELECT saga_attach('orders', 'order', 'id', 'status', id_prefix => 'o-', start_on_insert => true);

-- The shop's own record of what it told its buyers, and of what it stocked.
CREATE TABLE cancels (saga_id text NOT NULL, disposition text NOT NULL);
CREATE TABLE changes (saga_id text NOT NULL, what text NOT NULL, disposition text NOT NULL);
CREATE TABLE deliveries (sku text NOT NULL, quantity int NOT NULL);

CREATE FUNCTION deliver(sku text, quantity int) RETURNS void LANGUAGE sql AS $$
    SELECT saga_restock(sku, quantity);
    INSERT INTO deliveries VALUES (sku, quantity);
$$;

CREATE FUNCTION line(sku bigint, quantity bigint) RETURNS jsonb
RETURN jsonb_build_object('sku', 'SKU-' || sku % 8, 'quantity', quantity);

-- Notes the answer to a change, and says whether it was made.
CREATE FUNCTION applies(what text, answer saga_result) RETURNS boolean LANGUAGE sql AS $$
    INSERT INTO changes VALUES (answer.saga_id, what, answer.disposition) RETURNING disposition = 'applied'
$$;

-- By state and not by age, so that changes meet every step however far the workers lag.
CREATE FUNCTION order_in(state text) RETURNS SETOF bigint LANGUAGE sql AS $$
    SELECT id FROM (SELECT id FROM orders WHERE status = state LIMIT 50) few ORDER BY random() LIMIT 1
$$;

CREATE FUNCTION amend_order(order_id bigint, what text, patch jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF applies(what, saga_amend('o-' || order_id, patch)) THEN
        UPDATE orders SET (amount, items, address) = (SELECT amount, items, address FROM jsonb_populate_record(orders, patch))
        WHERE id = order_id;
    END IF;
END $$;

CREATE FUNCTION migrate_order(order_id bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    other int := (SELECT 3 - version FROM orders WHERE id = order_id FOR UPDATE);
BEGIN
    IF applies('version', saga_migrate('o-' || order_id, other, 'chaos')) THEN
        UPDATE orders SET version = other WHERE id = order_id;
    END IF;
END $$;

SELECT deliver('SKU-' || i, 20) FROM generate_series(0, 7) AS i;
SELECT saga_schedule();
