-- Reports that come after the saga has moved on, or contradict what it knows.
\ir include/harness.sql
SELECT plan(207);

SELECT scenario('a step that was given up succeeds');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'retry', 'applied PAYMENT_PENDING');
SELECT cancels('applied CANCELLED cancelled');
SELECT answers('payment#1', 'applied COMPENSATING cancelled');
SELECT cases_are('late_effect:payment');
SELECT answers('payment#1', 'duplicate COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT expect((sent('payment.undo#1')).result, '{"reply_to": "payment#1"}', 'the undo has the late result');
SELECT cases_are('(late_effect:payment)');
SELECT ledger_is('payment payment.undo');
SELECT stock_is('1/0/0');

SELECT scenario('a step that was rejected succeeds, years later');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'rejected', 'applied CANCELLED payment_rejected');
SELECT time_passes('3 years');
SELECT provider_receives('payment#1');
SELECT notifies('payment', 'succeeded', 'applied COMPENSATING payment_rejected');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_rejected');
SELECT ledger_is('payment payment.undo');

SELECT scenario('a success after an undo that answered absent', steps(booking('hotel')));
SELECT reaches('hotel');
SELECT claims_and_reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('hotel.undo#1', 'applied CANCELLED cancelled');
SELECT answers('hotel#1', 'applied COMPENSATING cancelled');
SELECT claims('hotel.undo#2');
SELECT expect_true(key_of('hotel.undo#2') <> key_of('hotel.undo#1'), 'a new key');
SELECT reports('hotel.undo#1', 'succeeded', 'stale COMPENSATING cancelled');
SELECT notifies('hotel.undo', 'succeeded', 'stale COMPENSATING cancelled', key => key_of('hotel.undo#1'));
SELECT answers('hotel.undo#2', 'applied CANCELLED cancelled');
SELECT ledger_is('hotel hotel.undo');

SELECT scenario('a success after an undo that said yes to a no-op', steps(booking('hotel')));
SELECT reaches('hotel');
SELECT claims_and_reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('hotel.undo#1', 'succeeded', 'applied CANCELLED cancelled');
SELECT answers('hotel#1', 'applied COMPENSATING cancelled');
SELECT reports('hotel.undo#1', 'succeeded', '% COMPENSATING cancelled');
SELECT claims_and_answers('hotel.undo#2', 'applied CANCELLED cancelled');
SELECT expect(key_of('hotel.undo#2'), key_of('hotel.undo#1'), 'the same key');
SELECT ledger_is('hotel hotel.undo');

SELECT scenario('the news of a success comes after the undo that took it back', steps(booking('hotel')));
SELECT reaches('hotel');
SELECT claims_and_reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT provider_receives('hotel#1');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('hotel.undo#1', 'applied CANCELLED cancelled');
SELECT answers('hotel#1', 'applied COMPENSATING cancelled');
SELECT claims_and_reports('hotel.undo#2', 'absent', 'applied CANCELLED cancelled');
SELECT ledger_is('hotel hotel.undo');

SELECT scenario('only an undo claimed after the late success can finish', steps(booking('hotel')));
SELECT reaches('hotel');
SELECT claims_and_reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('hotel.undo#1');
SELECT answers('hotel#1', 'applied COMPENSATING cancelled');
SELECT reports('hotel.undo#1', 'succeeded', '% COMPENSATING cancelled');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('hotel.undo#2', 'applied CANCELLED cancelled');
SELECT ledger_is('hotel hotel.undo');

SELECT scenario('each attempt''s late success brings the undo back', steps(booking('hotel'), booking('car')));
SELECT reaches('hotel');
SELECT claims_and_reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('hotel#2', 'applied ACCEPTED');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('hotel.undo#1', 'applied CANCELLED cancelled');
SELECT answers('hotel#2', 'duplicate CANCELLED cancelled');
SELECT answers('hotel#1', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('hotel.undo#2', 'applied CANCELLED cancelled');
SELECT answers('hotel#1', 'duplicate CANCELLED cancelled');
SELECT ledger_is('hotel hotel.undo');

SELECT scenario('a late pivot before any undo, which the operator confirms');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'rejected', 'applied COMPENSATING shipping_rejected');
SELECT answers('shipping#1', '% NEEDS_REVIEW %');
SELECT cases_are('late_effect:shipping');
SELECT time_passes('2 days');
SELECT claims('');
SELECT resolves('shipping', 'succeeded', 'applied SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT ledger_is('payment shipping receipt');
SELECT stock_is('0/0/1');

SELECT scenario('a late pivot, which the operator accepts');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'retry', 'applied SHIPPING_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
SELECT answers('shipping#1', '% NEEDS_REVIEW cancelled');
SELECT resolves('shipping', 'accept', 'applied COMPENSATING cancelled');
SELECT expect_true((SELECT succeeded FROM saga_steps WHERE step = 'shipping'), 'the views still show the shipment');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT ledger_is('payment shipping payment.undo');

SELECT scenario('a late pivot while the refund is leased');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'rejected', 'applied COMPENSATING shipping_rejected');
SELECT claims('payment.undo#1');
SELECT answers('shipping#1', '%');
SELECT reports('payment.undo#1', 'retry', 'applied NEEDS_REVIEW shipping_rejected');
SELECT time_passes('1 hour');
SELECT claims('');
SELECT cannot_resolve('shipping', 'succeeded');
SELECT stock_is('0/0/1');

SELECT scenario('a late pivot after the end');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'rejected', 'applied COMPENSATING shipping_rejected');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED shipping_rejected');
SELECT answers('shipping#1', '% NEEDS_REVIEW shipping_rejected');
SELECT cannot_resolve('shipping', 'succeeded');
SELECT resolves('shipping', 'accept', 'applied CANCELLED shipping_rejected');

SELECT scenario('reports about commands that were never issued');
SELECT reaches('payment');
SELECT notifies('shipping', outcome, 'unexpected INVENTORY_HELD') FROM unnest('{rejected,pending,unknown}'::text[]) outcome;
SELECT cases_are('');
SELECT notifies('shipping', 'succeeded', 'unexpected INVENTORY_HELD');
SELECT notifies('payment.undo', 'succeeded', 'unexpected INVENTORY_HELD');
SELECT cases_are('unexpected_success:payment.undo unexpected_success:shipping');
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT resolves('payment.undo', 'accept', 'applied COMPLETED');

SELECT scenario('a payment is reversed before shipping is claimed');
SELECT reaches('shipping');
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict NEEDS_REVIEW payment_reversed');
SELECT cases_are('conflict:payment');
SELECT claims('');
SELECT notifies('payment', 'succeeded', '% NEEDS_REVIEW payment_reversed');
SELECT claims('');
SELECT resolves('payment', 'retry', 'applied %');
SELECT claims('payment#2');
SELECT expect_true(key_of('payment#2') <> key_of('payment#1'), 'a new key');
SELECT reports('payment#1', 'succeeded', 'stale %');
SELECT claims('');
SELECT answers('payment#2', 'applied PAYMENT_AUTHORIZED');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');
SELECT ledger_is('payment(reversed) payment shipping');

SELECT scenario('the reversal overtakes the success');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT provider_receives('payment#1');
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict %');
SELECT reports('payment#1', 'succeeded', '% NEEDS_REVIEW payment_reversed');
SELECT claims('');
SELECT resolves('payment', 'accept', 'applied %');
SELECT claims('shipping#1');

SELECT scenario('a reversal does not stop the lookups of a later step in doubt');
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT provider_receives('shipping#1');
SELECT provider_reverses('payment#1');
SELECT reports('payment#1', 'reversed', 'conflict %');
SELECT claims_and_answers('shipping#2?', 'applied NEEDS_REVIEW payment_reversed');
SELECT claims('');

SELECT scenario('a later step in doubt that has no lookup is not sent again', changed('shipping', '{"lookup": null}'));
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict NEEDS_REVIEW payment_reversed');
SELECT time_passes('10 minutes');
SELECT claims('');
SELECT resolves('payment', 'rejected', 'applied NEEDS_REVIEW %');
SELECT cases_are('(conflict:payment) outcome_unknown:shipping');
SELECT claims('');
SELECT cannot_resolve('shipping', 'retry');
SELECT resolves('shipping', 'rejected', 'applied COMPENSATING%');
SELECT ledger_is('payment(reversed)');

SELECT scenario('it is sent again once the order is paid anew', changed('shipping', '{"lookup": null}'));
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict %');
SELECT resolves('payment', 'retry', 'applied %');
SELECT time_passes('3 minutes');
SELECT claims_and_answers('payment#2', 'applied %');
SELECT claims_and_answers('shipping#2', 'applied SHIPPING_CREATED');

SELECT scenario('a reversal and its success both come before their wait',
                steps('{"name": "review", "wait": "1 hour"}', '{"name": "deposit", "wait": "1 hour"}', booking('ship')));
SELECT starts('applied %');
SELECT notifies('deposit', 'reversed', 'conflict %');
SELECT notifies('deposit', 'succeeded', 'deferred %');
SELECT notifies('review', 'succeeded', 'applied NEEDS_REVIEW %');
SELECT cases_are('conflict:deposit');
SELECT claims('');

SELECT scenario('a reversal comes before its queue step', steps(booking('first'), booking('pay'), booking('ship')));
SELECT starts('applied %');
SELECT notifies('pay', 'reversed', 'conflict %');
SELECT claims_and_answers('first#1', 'applied %');
SELECT claims_and_answers('pay#1', 'applied NEEDS_REVIEW %');
SELECT claims('');

SELECT scenario('a completed saga only gains the case');
SELECT reaches(NULL);
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict COMPLETED');
SELECT notifies('payment', 'reversed', '% COMPLETED');
SELECT cases_are('conflict:payment');
SELECT time_passes('40 days');
SELECT claims('');
SELECT resolves('payment', 'accept', 'applied COMPLETED');
SELECT cases_are('(conflict:payment)');

SELECT scenario('the deadline does not close a conflict');
SELECT reaches('shipping');
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict NEEDS_REVIEW payment_reversed');
SELECT time_passes('31 hours');
SELECT cases_are('conflict:payment');
SELECT expect_true(status <> 'CANCELLED', 'the saga does not end') FROM saga_instances;

SELECT end_scenarios();
