-- The order saga, from the day all goes well to the day the refund fails.
\ir include/harness.sql
SELECT plan(178);

SELECT scenario('all succeeds');
SELECT stock_is('1/0/0');
SELECT starts('applied INVENTORY_HELD');
SELECT stock_is('0/1/0');
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT stock_is('0/0/1');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT claims('');
SELECT ledger_is('payment shipping receipt');
SELECT expect(ARRAY(SELECT state FROM saga_history GROUP BY state ORDER BY min(version)),
              '{ACCEPTED,INVENTORY_HELD,PAYMENT_AUTHORIZED,SHIPPING_CREATED,COMPLETED}', 'history');
SELECT expect((sent('payment#1')).payload, '{"amount": 45000, "currency": "KRW"}', 'args make the payload');
SELECT expect((sent('shipping#1')).payload, order_input(), 'without args the payload is the input');
SELECT cases_are('');

SELECT scenario('the buyer clicks twice');
SELECT starts('applied INVENTORY_HELD');
SELECT starts('duplicate INVENTORY_HELD');
SELECT refuses($$SELECT saga_start('flow', 'o1', order_input() || '{"amount": 1}')$$, 'SG004', 'another amount');
SELECT stock_is('0/1/0');
SELECT reaches(NULL);
SELECT expect((sent('payment#1')).payload -> 'amount', '45000', 'the first amount is charged');
SELECT starts('duplicate COMPLETED');
SELECT ledger_is('payment shipping receipt');

SELECT scenario('the starting transaction rolls back');
BEGIN;
SELECT FROM saga_start('flow', 'o1', order_input());
ROLLBACK;
SELECT expect((SELECT count(*) FROM saga_instances) + (SELECT count(*) FROM saga_holds)
              + (SELECT count(*) FROM saga_outbox) + (SELECT count(*) FROM saga_history), 0, 'nothing is left');
SELECT stock_is('1/0/0');
SELECT starts('applied INVENTORY_HELD');

SELECT scenario('no stock');
SELECT restock('SKU-A', -1);
SELECT starts('applied CANCELLED insufficient_stock');
SELECT claims('');
SELECT stock_is('0/0/0');

SELECT scenario('the card is declined');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'rejected', 'applied CANCELLED payment_rejected');
SELECT stock_is('1/0/0');
SELECT claims('');
SELECT ledger_is('');

SELECT scenario('the payment lands and its reply is lost');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT provider_receives('payment#1');
SELECT time_passes('3 minutes');
SELECT state_is('PAYMENT_UNKNOWN');
SELECT claims_and_answers('payment#2?', 'applied PAYMENT_AUTHORIZED');
SELECT expect((sent('payment#2')).action, 'find_payment', 'a lookup carries its own action');
SELECT reaches(NULL);
SELECT ledger_is('payment shipping receipt');

SELECT scenario('the payment never arrived');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT time_passes('3 minutes');
SELECT state_is('PAYMENT_UNKNOWN');
SELECT claims_and_answers('payment#2?', 'applied PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('payment#3', 'applied PAYMENT_AUTHORIZED');
SELECT expect(key_of('payment#3'), key_of('payment#1'), 'the same key');
SELECT provider_receives('payment#1');
SELECT ledger_is('payment');

SELECT scenario('shipping fails twice, then works');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'retry', 'applied SHIPPING_PENDING');
SELECT expect_true(due_in('shipping') BETWEEN '1 minute' AND '2 minutes', 'the first delay');
SELECT claims('');
SELECT time_passes('3 minutes');
SELECT claims_and_reports('shipping#2', 'retry', 'applied SHIPPING_PENDING');
SELECT expect_true(due_in('shipping') BETWEEN '150 seconds' AND '4 minutes', 'the second is longer than the first can be');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('shipping#3', 'applied SHIPPING_CREATED');
SELECT expect(count(DISTINCT (sent).idempotency_key), 1, 'the same key') FROM delivery WHERE name LIKE 'shipping%';
SELECT ledger_is('payment shipping');

SELECT scenario('shipping is refused for good');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'rejected', 'applied COMPENSATING shipping_rejected');
SELECT stock_is('0/0/1');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED shipping_rejected');
SELECT stock_is('1/0/0');
SELECT ledger_is('payment payment.undo');

SELECT scenario('the buyer cancels while a shipment that exists is in doubt');
SELECT reaches('shipping');
SELECT claims('shipping#1');
SELECT provider_receives('shipping#1');
SELECT time_passes('3 minutes');
SELECT cancels('deferred SHIPPING_UNKNOWN%');
SELECT claims_and_answers('shipping#2?', 'applied SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT cases_are('cancel_too_late:%');
SELECT ledger_is('payment shipping receipt');

SELECT scenario('the buyer cancels while a shipment that does not exist is in doubt');
SELECT reaches('shipping');
SELECT claims('shipping#1');
SELECT time_passes('3 minutes');
SELECT cancels('deferred SHIPPING_UNKNOWN%');
SELECT claims_and_answers('shipping#2?', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT ledger_is('payment payment.undo');
SELECT stock_is('1/0/0');

SELECT scenario('the refund keeps failing');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'retry', 'applied COMPENSATING cancelled');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('payment.undo#2', 'retry', 'applied COMPENSATING cancelled');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('payment.undo#3', 'retry', 'applied NEEDS_REVIEW cancelled');
SELECT time_passes('3 days');
SELECT claims('');
SELECT stock_is('1/0/0');
SELECT cases_are('undo_failed:payment.undo');
SELECT resolves('payment.undo', 'retry', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#4', 'applied CANCELLED cancelled');
SELECT expect(key_of('payment.undo#4'), key_of('payment.undo#1'), 'the provider never refused, so the key stays');
SELECT cases_are('(undo_failed:payment.undo)');
SELECT ledger_is('payment payment.undo');

SELECT scenario('the reply to the refund is lost');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('payment.undo#1');
SELECT provider_receives('payment.undo#1');
SELECT time_passes('3 minutes');
SELECT claims_and_answers('payment.undo#2?', 'applied CANCELLED cancelled');
SELECT expect((sent('payment.undo#2')).action, 'find_refund', 'the undo has its own lookup');
SELECT expect(key_of('payment.undo#2'), key_of('payment.undo#1'), 'the same key');
SELECT ledger_is('payment payment.undo');

SELECT scenario('the unit is sold again before a late payment', changed('inventory', '{"ttl": "1 minute"}'));
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT time_passes_unswept('70 seconds');
SELECT saga_define('flow', order_saga()) AS unused \gset
SELECT starts('applied INVENTORY_HELD', 'o2');
SELECT answers('payment#1', 'applied COMPENSATING payment_succeeded_but_hold_lost');
SELECT claims('o2/payment#1 payment.undo#1');
SELECT answers('payment.undo#1', 'applied CANCELLED payment_succeeded_but_hold_lost');
SELECT ledger_is('payment payment.undo');
SELECT stock_is('0/1/0');
SELECT expect_true(theirs.status = 'held' AND theirs.generation > ours.generation, 'the later hold is untouched')
FROM saga_holds ours, saga_holds theirs WHERE ours.saga_id = 'o1' AND theirs.saga_id = 'o2';

SELECT scenario('expiry runs after the confirm');
SELECT reaches('shipping');
SELECT time_passes('11 hours');
SELECT state_is('PAYMENT_AUTHORIZED');
SELECT stock_is('0/0/1');
SELECT starts('applied CANCELLED insufficient_stock', 'o2');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');
SELECT ledger_is('payment shipping');

SELECT scenario('the hold expires while the payment waits in the queue');
SELECT reaches('payment');
SELECT time_passes_unswept('11 hours');
SELECT claims('');
SELECT time_passes('0');
SELECT state_is('CANCELLED hold_lost');
SELECT claims('');
SELECT stock_is('1/0/0');

SELECT scenario('cancels with versions');
SELECT reaches('shipping');
SELECT cancels('version_conflict PAYMENT_AUTHORIZED', version_of() - 1);
SELECT cancels('applied COMPENSATING cancelled', version_of());
SELECT claims('payment.undo#1');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('');
SELECT answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT cancels('duplicate CANCELLED cancelled');
SELECT ledger_is('payment payment.undo');

SELECT scenario('every report is delivered twice');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'retry', 'applied PAYMENT_PENDING');
SELECT reports('payment#1', 'retry', 'stale PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims('payment#2');
SELECT reports('payment#2', 'unknown', 'applied PAYMENT_UNKNOWN', event_id => 'e1');
SELECT reports('payment#2', 'unknown', 'duplicate PAYMENT_UNKNOWN', event_id => 'e1');
SELECT answers('payment#2', 'applied PAYMENT_AUTHORIZED');
SELECT answers('payment#2', 'duplicate PAYMENT_AUTHORIZED');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');
SELECT answers('shipping#1', 'duplicate SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT answers(name, 'duplicate COMPLETED') FROM unnest('{payment#2,shipping#1,receipt#1}'::text[]) name;
SELECT reports('payment#1', 'retry', 'stale COMPLETED');
SELECT expect(count(*), 1, 'one completion') FROM saga_history WHERE status = 'COMPLETED';
SELECT ledger_is('payment shipping receipt');

SELECT scenario('every report of a cancelled order is delivered twice');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'rejected', 'applied COMPENSATING shipping_rejected');
SELECT reports('shipping#1', 'rejected', 'stale COMPENSATING shipping_rejected');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED shipping_rejected');
SELECT answers('payment.undo#1', 'duplicate CANCELLED shipping_rejected');
SELECT answers('payment#1', 'duplicate CANCELLED shipping_rejected');
SELECT cases_are('');
SELECT ledger_is('payment payment.undo');

SELECT end_scenarios();
