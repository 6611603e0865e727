\ir include/business.sql
\ir ../../examples/recipes/deposit.sql
\ir ../../examples/recipes/products.sql

-- A deposit that takes three days
SELECT saga_restock('SOFA', 2);
SELECT saga_start('deposit_order', 'd1', '{"items": [{"sku": "SOFA", "quantity": 1}], "amount": 900000}');
SELECT is(answer('bank', 'pending'), 'open_account DEPOSIT_PENDING', 'an account waits for its deposit');
SET saga.time_shift = '71 hours';
SELECT saga_sweep();
SELECT is(deposit_arrived('d1', '{"id": "n1"}'), 'applied', 'a deposit on the third day counts');
SELECT is(deposit_arrived('d1', '{"id": "n1"}'), 'duplicate', 'once');
SELECT is(answer('shipping', 'succeeded'), 'shipping COMPLETED', 'and the order ships');

SELECT saga_start('deposit_order', 'd2', '{"items": [{"sku": "SOFA", "quantity": 1}], "amount": 900000}');
SELECT answer('bank', 'pending');
SET saga.time_shift = '144 hours';
SELECT saga_sweep();
SELECT is(answer('bank', 'succeeded'), 'close_or_refund CANCELLED', 'without a deposit the account is closed');
SELECT is(deposit_arrived('d2', '{"id": "n2"}'), 'applied', 'money that slips in afterwards is not lost');
SELECT is(answer('bank', 'succeeded'), 'close_or_refund CANCELLED', 'it is refunded');
SELECT is((available, reserved, confirmed)::text, '(1,0,1)', 'one sofa is sold') FROM saga_stock;

-- Stock in a table of the shop's own
INSERT INTO shop.products VALUES ('A', 5), ('B', 1);
CREATE VIEW left_in_stock AS SELECT string_agg(sku || in_stock, ' ' ORDER BY sku) AS stock FROM shop.products;
CREATE FUNCTION buy(id text, items jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', state, reason) FROM saga_start('product_order', id, jsonb_build_object('items', items))
$$;

SELECT is(buy('p1', '[{"sku": "A", "quantity": 1}, {"sku": "B", "quantity": 1}, {"sku": "A", "quantity": 1}]'),
          'ACCEPTED', 'an order takes its products');
SELECT is(stock, 'A3 B0', 'from the table') FROM left_in_stock;
SELECT is(buy('p2', '[{"sku": "A", "quantity": 1}, {"sku": "B", "quantity": 1}]'), 'CANCELLED stock_rejected',
          'an order that lacks one line is refused');
SELECT is(buy('p3', '[{"sku": "A", "quantity": -1}]'), 'CANCELLED stock_rejected', 'so is a negative quantity');
SELECT is(stock, 'A3 B0', 'and they take nothing') FROM left_in_stock;
SELECT is(answer('payments', 'rejected'), 'payment CANCELLED', 'a declined card');
SELECT is(stock, 'A5 B1', 'puts the products back') FROM left_in_stock;

SELECT * FROM finish();
