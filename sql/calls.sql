\set ECHO none
\i sql/include/prelude.sql
-- One order through the public functions, and the mistakes that each of them refuses.
SELECT define_order(), saga_restock('A', 5);
SELECT * FROM saga_start('order', 'o1', basket(), '{"tenant": 7}');
SELECT saga_id, command, queue, action, mode, undo, attempt, payload, result, meta FROM saga_claim('{payments}', worker => 'w1');
SELECT saga_id, command, queue, mode, attempt, worker FROM saga_outbox;
SELECT version AS before_mistakes FROM saga_instances \gset

SELECT fails('SG002', $$SELECT saga_start('ordr', 'o2', basket())$$);
SELECT fails('22004', $$SELECT saga_start(NULL, 'o2', basket())$$);
SELECT fails('22004', $$SELECT saga_start('order', NULL, basket())$$);
SELECT fails('22004', $$SELECT saga_start('order', 'o2', NULL)$$);
SELECT fails('22023', $$SELECT saga_start('order', '', basket())$$);
SELECT fails('SG004', $$SELECT saga_start('order', 'o1', basket() || '{"amount": 1}')$$);
SELECT saga_define('other', '{"steps": [{"name": "pause", "sleep": "1 hour"}]}');
SELECT fails('SG004', $$SELECT saga_start('other', 'o1', basket())$$);
SELECT fails('SG006', $$SELECT saga_start('order', 'o2', basket() - 'amount')$$);
SELECT fails('SG006', $$SELECT saga_start('order', 'o2', basket() - 'items')$$);
SELECT fails('SG006', $$SELECT saga_start('order', 'o2', '[]')$$);
SELECT fails('SG006', $$SELECT saga_start('order', 'o2', to_jsonb(basket()::text))$$);
SELECT fails('SG006', $$SELECT saga_start('order', 'o2', basket('{"sku": "A", "quantity": 1}'))$$);
SELECT fails('SG006', $$SELECT saga_start('order', 'o2', basket('[{"sku": "A", "quantity": -1}]'))$$);

SELECT fails('22004', $$SELECT saga_claim(NULL)$$);
SELECT fails('22004', $$SELECT saga_claim('{payments,NULL}')$$);
SELECT fails('22004', $$SELECT saga_claim('{payments}', NULL)$$);
SELECT fails('22023', $$SELECT saga_claim('{payments}', -1)$$);
SELECT fails('22023', $$SELECT saga_claim('{""}')$$);
SELECT count(*) FROM saga_claim('{}');

SELECT fails('SG001', $$SELECT saga_advance('o9', 'payment', 'succeeded')$$);
SELECT fails('SG003', $$SELECT saga_advance('o1', 'paymnt', 'succeeded')$$);
SELECT fails('SG003', $$SELECT saga_advance('o1', 'payment.redo', 'succeeded')$$);
SELECT fails('SG003', $$SELECT saga_advance('o1', 'shipping.undo', 'succeeded')$$);
SELECT fails('SG003', $$SELECT saga_advance('o1', 'allocation', 'succeeded')$$);
SELECT fails('22023', $$SELECT saga_advance('o1', 'payment', 'success')$$);
SELECT fails('22004', $$SELECT saga_advance(NULL, 'payment', 'succeeded')$$);
SELECT fails('22004', $$SELECT saga_advance('o1', NULL, 'succeeded')$$);
SELECT fails('22004', $$SELECT saga_advance('o1', 'payment', NULL)$$);
SELECT fails('22023', $$SELECT saga_advance('o1', 'payment', 'retry', attempt => 0)$$);
SELECT fails('22023', $$SELECT saga_advance('o1', 'payment', 'retry', attempt => 1, retry_after => '-1 second')$$);
SELECT fails('22023', $$SELECT saga_advance('o1', 'payment', 'retry', event_id => '')$$);

SELECT fails('SG001', $$SELECT saga_cancel('o9')$$);
SELECT fails('22004', $$SELECT saga_cancel(NULL)$$);
SELECT fails('SG001', $$SELECT saga_resolve('o9', 'payment', 'retry', 'why')$$);
SELECT fails('SG003', $$SELECT saga_resolve('o1', 'paymnt', 'retry', 'why')$$);
SELECT fails('22023', $$SELECT saga_resolve('o1', 'payment', 'ignore', 'why')$$);
SELECT fails('22004', $$SELECT saga_resolve('o1', 'payment', 'retry', NULL)$$);
SELECT fails('22023', $$SELECT saga_resolve('o1', 'payment', 'retry', '')$$);
SELECT fails('SG007', $$SELECT saga_resolve('o1', 'payment', 'accept', 'why')$$);
SELECT fails('SG007', $$SELECT saga_resolve('o1', 'payment', 'rejected', 'why')$$);
SELECT fails('22023', $$SELECT saga_sweep(-1)$$);
SELECT fails('22023', $$SET saga.time_shift = 'soon'$$);

-- The mistakes changed nothing.
SELECT saga_id, version = :before_mistakes FROM saga_instances;
SELECT * FROM saga_advance('o1', 'payment', 'succeeded', '{"id": "P-3"}', attempt => 1, event_id => 'e1');
SELECT * FROM saga_advance('o1', 'shipping', 'succeeded');
SELECT version, event, command, attempt, status, state FROM saga_history ORDER BY version;
SELECT step_number, step, status, executions, lookups, last_worker FROM saga_steps ORDER BY step_number;
SELECT sku, available, reserved, confirmed FROM saga_stock;

-- Stock and holds
SELECT fails('SG009', $$SELECT saga_restock('A', -5)$$);
SELECT fails('SG009', $$SELECT saga_restock('B', -1)$$);
SELECT fails('22004', $$SELECT saga_restock(NULL, 1)$$);
SELECT fails('22004', $$SELECT saga_restock('A', NULL)$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '{}')$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '[1]')$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '[{"quantity": 1}]')$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '[{"sku": "A"}]')$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '[{"sku": "A", "quantity": 0}]')$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '[{"sku": "A", "quantity": 1.5}]')$$);
SELECT fails('SG009', $$SELECT saga_hold('h', '[{"sku": "A", "quantity": 1e30}]')$$);
SELECT fails('22023', $$SELECT saga_hold('h', '[{"sku": "A", "quantity": 1}]', '0')$$);
SELECT fails('22004', $$SELECT saga_hold_confirm('h', NULL)$$);
SELECT saga_hold_confirm('never held', 1);
SELECT sku, available, reserved, confirmed FROM saga_stock;
ROLLBACK;
