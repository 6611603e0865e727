-- Turning back: what is awaited, what is undone, and in which order.
\ir include/harness.sql
SELECT plan(217);

CREATE FUNCTION tour() RETURNS jsonb LANGUAGE sql RETURN steps(booking('flight'), booking('hotel'), booking('car'));

SELECT scenario('a command that was never claimed needs no undo');
SELECT reaches('payment');
SELECT cancels('applied CANCELLED cancelled');
SELECT claims('');
SELECT stock_is('1/0/0');

SELECT scenario('nor does one that only ever answered retry');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'retry', 'applied PAYMENT_PENDING');
SELECT cancels('applied CANCELLED cancelled');
SELECT time_passes('1 hour');
SELECT claims('');

SELECT scenario('a leased command is awaited, and succeeds');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('');
SELECT stock_is('0/1/0');
SELECT answers('payment#1', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT cases_are('');
SELECT ledger_is('payment payment.undo');

SELECT scenario('a leased command is awaited, and did nothing');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT cancels('applied COMPENSATING cancelled');
SELECT reports('payment#1', 'retry', 'applied CANCELLED cancelled');

SELECT scenario('a step in doubt is looked up until there is an answer');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment#2?', 'applied COMPENSATING cancelled');
SELECT time_passes('1 hour');
SELECT claims_and_reports('payment#3?', 'unknown', 'applied COMPENSATING cancelled');
SELECT time_passes('1 hour');
SELECT claims_and_reports('payment#4?', 'rejected', 'applied CANCELLED cancelled');
SELECT claims('');

SELECT scenario('a step that was ever in doubt is undone, even after absent and retry');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT time_passes('3 minutes');
SELECT claims_and_answers('payment#2?', 'applied PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('payment#3', 'retry', 'applied PAYMENT_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT expect((sent('payment.undo#1')).result, NULL, 'the undo has only the effect id to go by');

SELECT scenario('a step in doubt without a lookup is undone, not executed', tour());
SELECT reaches('hotel');
SELECT claims_and_reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT provider_receives('hotel#1');
SELECT cancels('applied COMPENSATING cancelled');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('hotel.undo#1', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED cancelled');
SELECT ledger_is('flight hotel hotel.undo flight.undo');

SELECT scenario('a step that runs out of attempts in doubt is undone', tour());
SELECT reaches('flight');
SELECT claims_and_reports('flight#1', 'unknown', 'applied FLIGHT_UNKNOWN');
SELECT provider_receives('flight#1');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('flight#2', 'retry', 'applied COMPENSATING flight_%');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED flight_%');

SELECT scenario('undos run one at a time, in reverse', tour());
SELECT reaches('car');
SELECT claims_and_reports('car#1', 'rejected', 'applied COMPENSATING car_rejected');
SELECT claims_and_reports('hotel.undo#1', 'retry', 'applied COMPENSATING car_rejected');
SELECT claims('');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('hotel.undo#2', 'applied COMPENSATING car_rejected');
SELECT cancels('applied COMPENSATING car_rejected');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED car_rejected');
SELECT ledger_is('flight hotel hotel.undo flight.undo');

SELECT scenario('"undo": null has nothing to undo', steps(booking('flight'), booking('quote', '{"undo": null}') - 'undo_retry', booking('car')));
SELECT reaches('car');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED cancelled');

SELECT scenario('a failed undo does not stop the others', tour());
SELECT reaches('car');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('hotel.undo#1', 'rejected', 'applied COMPENSATING cancelled');
SELECT cases_are('undo_failed:hotel.undo');
SELECT claims_and_answers('flight.undo#1', 'applied NEEDS_REVIEW cancelled');
SELECT ledger_is('flight hotel flight.undo');

SELECT scenario('on_undo_failure: stop', tour() || '{"on_undo_failure": "stop"}');
SELECT reaches('car');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('hotel.undo#1', 'rejected', 'applied NEEDS_REVIEW cancelled');
SELECT time_passes('2 days');
SELECT claims('');
SELECT resolves('hotel.undo', 'retry', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('hotel.undo#2', 'applied COMPENSATING cancelled');
SELECT expect_true(key_of('hotel.undo#2') <> key_of('hotel.undo#1'), 'a rejected undo is retried under a new key');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED cancelled');

SELECT scenario('on_undo_failure: stop keeps the stock', order_saga() || '{"on_undo_failure": "stop"}');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'rejected', 'applied NEEDS_REVIEW cancelled');
SELECT stock_is('0/0/1');
SELECT resolves('payment.undo', 'accept', 'applied CANCELLED cancelled');
SELECT stock_is('1/0/0');

SELECT scenario('the deadline binds claims, sweep or no sweep', tour());
SELECT reaches('hotel');
SELECT time_passes_unswept('31 hours');
SELECT claims('');
SELECT time_passes('0');
SELECT state_is('COMPENSATING deadline');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED deadline');

SELECT scenario('a report after the deadline issues nothing more', tour());
SELECT reaches('flight');
SELECT claims('flight#1');
SELECT time_passes_unswept('31 hours');
SELECT answers('flight#1', 'applied COMPENSATING deadline');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED deadline');

SELECT scenario('the default deadline is a day', tour() - 'deadline');
SELECT reaches('flight');
SELECT expect(deadline - started_at, '1 day', 'deadline') FROM saga_instances;

SELECT scenario('without a pivot a saga turns back until it completes', tour());
SELECT reaches('car');
SELECT claims('car#1');
SELECT cancels('applied COMPENSATING cancelled');
SELECT answers('car#1', 'applied COMPENSATING cancelled');
SELECT claims('car.undo#1');

SELECT scenario('a cancel waits for a leased pivot, which is refused');
SELECT reaches('shipping');
SELECT claims('shipping#1');
SELECT cancels('deferred PAYMENT_AUTHORIZED%');
SELECT claims('');
SELECT reports('shipping#1', 'rejected', 'applied COMPENSATING %');
SELECT claims('payment.undo#1');

SELECT scenario('a cancel waits for a leased pivot, which did nothing');
SELECT reaches('shipping');
SELECT claims('shipping#1');
SELECT cancels('deferred %');
SELECT reports('shipping#1', 'retry', 'applied COMPENSATING cancelled');

SELECT scenario('a pivot that only ever answered retry holds nothing up');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'retry', 'applied SHIPPING_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
SELECT time_passes('1 hour');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');

SELECT scenario('a pending pivot outlasts a cancel and the deadline');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'pending', 'applied SHIPPING_PENDING');
SELECT cancels('deferred SHIPPING_PENDING%');
SELECT time_passes('31 hours');
SELECT claims_and_reports('shipping#2?', 'pending', 'applied SHIPPING_PENDING%');
SELECT stock_is('0/0/1');
SELECT provider_receives('shipping#1');
SELECT notifies('shipping', 'succeeded', 'applied SHIPPING_CREATED');
SELECT cases_are('cancel_too_late:%');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');

SELECT scenario('an early absent is no evidence against the pivot');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT cancels('deferred SHIPPING_UNKNOWN%');
SELECT claims_and_answers('shipping#2?', 'applied SHIPPING_UNKNOWN%');
SELECT time_passes('121 seconds');
SELECT claims_and_answers('shipping#3?', 'applied COMPENSATING cancelled');

SELECT scenario('a pivot without a lookup is driven on',
                changed('shipping', '{"lookup": null, "review_after": "9 days", "retry": {"attempts": 3}}'));
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT cancels('deferred SHIPPING_UNKNOWN%');
SELECT time_passes('31 hours');
SELECT claims('shipping#2');
SELECT expect(key_of('shipping#2'), key_of('shipping#1'), 'under its key');
SELECT expect_true((sent('shipping#2')).expires_at > shifted_now() + '1 minute', 'with a full lease');
SELECT reports('shipping#2', 'retry', 'applied SHIPPING_UNKNOWN%');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('shipping#3', 'retry', 'applied NEEDS_REVIEW%');
SELECT cases_are('%:shipping');
SELECT time_passes('3 days');
SELECT claims('');
SELECT stock_is('0/0/1');
SELECT resolves('shipping', 'rejected', 'applied COMPENSATING %');
SELECT claims('payment.undo#1');

SELECT scenario('a pivot that runs out of attempts in no doubt turns back', changed('shipping', '{"retry": {"attempts": 1}}'));
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'retry', 'applied COMPENSATING shipping_failed');

SELECT scenario('after the pivot there is no deadline and no way back');
SELECT reaches('receipt');
SELECT time_passes('40 hours');
SELECT claims_and_reports('receipt#1', 'retry', 'applied RECEIPT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('receipt#2', 'retry', 'applied NEEDS_REVIEW receipt_failed');
SELECT cases_are('step_failed:receipt');
SELECT cancels('too_late NEEDS_REVIEW receipt_failed');
SELECT claims('');
SELECT ledger_is('payment shipping');

SELECT scenario('an undo finds nothing of a success that was known before it');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'absent', 'conflict NEEDS_REVIEW cancelled');
SELECT cases_are('%:payment.undo');

SELECT scenario('an undo finds nothing, and the success is recorded meanwhile', tour());
SELECT reaches('flight');
SELECT claims_and_reports('flight#1', 'unknown', 'applied FLIGHT_UNKNOWN');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('flight.undo#1');
SELECT answers('flight#1', 'applied COMPENSATING cancelled');
SELECT reports('flight.undo#1', 'absent', '% COMPENSATING cancelled');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('flight.undo#2', 'applied CANCELLED cancelled');
SELECT expect_true(key_of('flight.undo#2') <> key_of('flight.undo#1'), 'it runs again under a new key');
SELECT ledger_is('flight flight.undo');

SELECT scenario('an undo finds nothing of a step that is still pending');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'pending', 'applied PAYMENT_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied COMPENSATING cancelled');
SELECT time_passes('61 minutes');
SELECT claims_and_reports('payment#2?', 'pending', 'applied COMPENSATING cancelled');
SELECT provider_receives('payment#1');
SELECT time_passes('61 minutes');
SELECT claims_and_answers('payment#3?', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#2', 'applied CANCELLED cancelled');
SELECT ledger_is('payment payment.undo');

SELECT scenario('a pending step is refused after its undo found nothing');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'pending', 'applied PAYMENT_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied COMPENSATING cancelled');
SELECT notifies('payment', 'rejected', 'applied CANCELLED cancelled');

SELECT end_scenarios();
