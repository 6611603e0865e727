-- For each check of reconcile.sql, a piece of harm that it must notice.

CREATE TABLE sample AS
SELECT min(saga_id) FILTER (WHERE status = 'COMPLETED' AND NOT has_case) AS completed,
       min(saga_id) FILTER (WHERE status = 'CANCELLED' AND charges = 1) AS refunded,
       (SELECT min(saga_id) FROM payments WHERE status = 'COMPLETED' AND cases = '{}') AS paid,
       (SELECT min(saga_id) FROM cart_endings WHERE status = 'COMPLETED') AS cart
FROM endings;

CREATE TABLE plants (name, harm) AS VALUES
    ('nothing happened twice',
     $$INSERT INTO entries SELECT e.* FROM entries e, sample WHERE saga_id = completed AND service = 'payment'$$),
    ('no effect without an order', $$INSERT INTO entries VALUES ('o-0', 'http', 'payment', 1, 1000)$$),
    ('no order without a saga',
     $$SET LOCAL session_replication_role = replica; INSERT INTO orders (amount, items) VALUES (1000, '[]')$$),
    ('no charge of another amount', $$UPDATE entries SET amount = amount + 1 FROM sample WHERE saga_id = completed$$),
    ('no shipment of other lines or to another address',
     $$UPDATE entries SET details = details || '{"address": "the old one"}' FROM sample WHERE saga_id = completed$$),
    ('each order ran the version that it was moved to', $$DELETE FROM entries WHERE action = 'notice'$$),
    ('no shipment unpaid outside a case', $$INSERT INTO entries SELECT refunded, 'http', 'shipping', 1 FROM sample$$),
    ('every completed order was charged, shipped and mailed',
     $$DELETE FROM entries USING sample WHERE saga_id = completed AND service = 'mail'$$),
    ('each completion was announced once', $$SELECT FROM sample, saga_emit('orders', completed, '{"state": "COMPLETED"}')$$),
    ('no order completed after its cancel was applied', $$INSERT INTO cancels SELECT completed, 'applied' FROM sample$$),
    ('nothing stands of a cancelled order', $$DELETE FROM entries USING sample WHERE saga_id = refunded AND change = -1$$),
    ('no saga is stuck',
     $$SELECT FROM deliver('SKU-0', 1); INSERT INTO orders (amount, items) VALUES (1000, '[{"sku": "SKU-0", "quantity": 1}]')$$),
    ('no saga failed the sweep',
     $$SELECT FROM deliver('SKU-0', 1); INSERT INTO orders (amount, items) VALUES (1000, '[{"sku": "SKU-0", "quantity": 1}]');
       ALTER TABLE orders ADD CHECK (status <> 'CANCELLED') NOT VALID;
       SET LOCAL saga.time_shift = '1 hour'; SELECT FROM saga_sweep(10000)$$),
    ('each order shows its saga''s state',
     $$SET LOCAL session_replication_role = replica; UPDATE orders SET status = 'CANCELLED' FROM sample WHERE 'o-' || id = completed$$),
    ('no version is missing from history',
     $$SET LOCAL session_replication_role = replica; DELETE FROM saga.history WHERE ctid = (SELECT ctid FROM saga.history LIMIT 1)$$),
    ('each payment agrees with its order, or has a case', $$INSERT INTO entries SELECT paid, 'toss', 'payment', -1 FROM sample$$),
    ('no card was charged twice', $$INSERT INTO entries SELECT paid, 'toss', 'payment', 1 FROM sample$$),
    ('no conflict without a cause', $$SELECT FROM sample, saga_advance(paid, 'payment', 'reversed')$$),
    ('no payment is an orphan', $$SELECT FROM saga_reconcile('toss', '[{"effect_id": "lost", "stands": true}]', now())$$),
    ('what is captured of a cart equals what shipped',
     $$UPDATE entries SET amount = amount + 1000 FROM sample WHERE saga_id = cart AND action = 'capture'$$),
    ('no parcel shipped twice', $$INSERT INTO entries SELECT e.* FROM entries e, sample WHERE saga_id LIKE cart || '~>%'$$),
    ('no parcel of other lines or to another address',
     $$UPDATE entries SET details = jsonb_set(details, '{items,0,quantity}', '2') FROM sample WHERE saga_id LIKE cart || '~>%'$$),
    ('a cart keeps its authorization if anything shipped, and only then',
     $$INSERT INTO entries SELECT cart, 'http', 'payment', -1, 7000, 'void' FROM sample$$),
    ('a cart completes if anything shipped, and is cancelled if not', $$DELETE FROM entries USING sample WHERE saga_id LIKE cart || '~>%'$$),
    ('no cart needs a person, unless its capture was refused', $$SELECT FROM sample, saga_advance(cart, 'payment', 'reversed')$$),
    ('nothing shipped after its cancel was applied', $$INSERT INTO cancels SELECT cart, 'applied' FROM sample$$),
    ('no unit is oversold', $$UPDATE deliveries SET quantity = 0$$),
    ('stock adds up', $$SELECT FROM saga_restock('SKU-0', 1)$$);
