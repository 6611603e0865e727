-- A shop with scarce stock and short timeouts, for test/t/faults/chaos.pl.

SELECT saga_define('order', $$
{"deadline": "1 minute", "publish": "orders", "steps": [
  {"name": "inventory", "hold": "$.input.items", "ttl": "8 seconds", "state": "INVENTORY_HELD"},
  {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment",
   "undo": "refund", "undo_lookup": "find_refund", "args": {"amount": "$.input.amount", "currency": "KRW"},
   "timeout": "2 seconds", "retry": {"delay": "50 ms", "max_delay": "1 s"},
   "undo_retry": {"delay": "50 ms", "max_delay": "1 s"}, "state": "PAYMENT_AUTHORIZED"},
  {"name": "allocation", "confirm": "inventory"},
  {"name": "shipping", "queue": "shipping", "action": "create", "lookup": "find_shipment", "pivot": true,
   "timeout": "2 seconds", "retry": {"delay": "50 ms", "max_delay": "1 s"}},
  {"name": "receipt", "queue": "mail", "action": "send",
   "timeout": "2 seconds", "retry": {"delay": "50 ms", "max_delay": "1 s"}}]}
$$);

CREATE TABLE orders (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    amount int NOT NULL,
    items  jsonb NOT NULL,
    status text
);
SELECT saga_attach('orders', 'order', 'id', 'status', id_prefix => 'o-', start_on_insert => true);

-- The shop's own record of what it told its buyers, and of what it stocked.
CREATE TABLE cancels (saga_id text NOT NULL, disposition text NOT NULL);
CREATE TABLE deliveries (sku text NOT NULL, quantity int NOT NULL);

CREATE FUNCTION deliver(sku text, quantity int) RETURNS void LANGUAGE sql AS $$
    SELECT saga_restock(sku, quantity);
    INSERT INTO deliveries VALUES (sku, quantity);
$$;

SELECT deliver('SKU-' || i, 20) FROM generate_series(0, 7) AS i;
SELECT saga_schedule();
