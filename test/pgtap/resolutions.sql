-- What an operator may do about each kind of case.
\ir include/harness.sql
SELECT plan(107);

-- Leaves o1 in review, with the first execution of a command in doubt.
CREATE FUNCTION doubts(command text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM reaches(command);
    RETURN NEXT claims(command || '#1');
    PERFORM time_passes('2 hours');
    RETURN NEXT cases_are('outcome_unknown:' || command);
END $$;

CREATE FUNCTION impatient_order() RETURNS jsonb LANGUAGE sql
RETURN changed('payment', '{"review_after": "1 hour"}', changed('shipping', '{"review_after": "1 hour"}'));

SELECT scenario('retry looks up first', impatient_order());
SELECT doubts('payment');
SELECT resolves('payment', 'retry', 'version_conflict NEEDS_REVIEW payment_unknown', expected_version => version_of() - 1);
SELECT resolves('payment', 'retry', 'applied PAYMENT_UNKNOWN', expected_version => version_of());
SELECT claims_and_answers('payment#2?', 'applied PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('payment#3', 'applied PAYMENT_AUTHORIZED');
SELECT expect(key_of('payment#3'), key_of('payment#1'), 'the same key');

SELECT scenario('succeeded leads on, and is recorded', impatient_order());
SELECT doubts('payment');
SELECT provider_receives('payment#1');
SELECT cannot_resolve('payment', 'accept');
SELECT resolves('shipping', 'succeeded', 'unexpected NEEDS_REVIEW payment_unknown');
SELECT resolves('payment', 'succeeded', 'applied PAYMENT_AUTHORIZED', '{"id": "P-9"}');
SELECT expect(resolution, 'succeeded', 'the resolution') FROM saga_cases;
SELECT expect(actor, session_user::text, 'who') FROM saga_history WHERE event = 'resolved_succeeded';
SELECT expect(count(*), 1, 'why') FROM saga_data WHERE data = '"asked the provider"';
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('payment.undo#1');
SELECT expect((sent('payment.undo#1')).result, '{"id": "P-9"}', 'the undo has the operator''s result');

SELECT scenario('rejected does not excuse the undo', impatient_order());
SELECT doubts('payment');
SELECT provider_receives('payment#1');
SELECT resolves('payment', 'rejected', 'applied COMPENSATING payment_%');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_%');
SELECT ledger_is('payment payment.undo');

SELECT scenario('rejected is refused before the last lease ends',
                changed('shipping', '{"timeout": "3 hours", "review_after": "1 hour"}'));
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT time_passes('2 hours');
SELECT cases_are('outcome_unknown:shipping');
SELECT cannot_resolve('shipping', 'rejected');
SELECT cannot_resolve('shipping', 'accept');
SELECT time_passes('61 minutes');
SELECT resolves('shipping', 'rejected', 'applied COMPENSATING shipping_%');

SELECT scenario('a cancel waits for the operator''s word on the pivot', impatient_order());
SELECT doubts('shipping');
SELECT cancels('deferred %');
SELECT provider_receives('shipping#1');
SELECT resolves('shipping', 'succeeded', 'applied SHIPPING_CREATED');
SELECT cases_are('cancel_too_late:% (outcome_unknown:shipping)');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT resolves(command, 'accept', 'applied COMPLETED') FROM saga_cases WHERE closed_at IS NULL;
SELECT cases_are('(cancel_too_late:%) (outcome_unknown:shipping)');

SELECT scenario('retry gives a fresh set of attempts');
SELECT reaches('receipt');
SELECT claims_and_reports('receipt#1', 'retry', 'applied RECEIPT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('receipt#2', 'retry', 'applied NEEDS_REVIEW receipt_failed');
SELECT resolves('receipt', 'retry', 'applied %');
SELECT claims_and_reports('receipt#3', 'retry', 'applied RECEIPT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('receipt#4', 'retry', 'applied NEEDS_REVIEW receipt_failed');
SELECT expect(key_of('receipt#4'), key_of('receipt#1'), 'the same key');
SELECT cases_are('(step_failed:receipt) step_failed:receipt');
SELECT resolves('receipt', 'accept', 'applied COMPLETED');
SELECT ledger_is('payment shipping');

SELECT scenario('rejected keeps the key', changed('receipt', '{"retry": {"attempts": 1}}'));
SELECT reaches('receipt');
SELECT claims_and_reports('receipt#1', 'unknown', 'applied NEEDS_REVIEW receipt_%');
SELECT provider_receives('receipt#1');
SELECT time_passes('3 minutes');
SELECT resolves('receipt', 'rejected', 'applied NEEDS_REVIEW receipt_%');
SELECT resolves('receipt', 'retry', 'applied %');
SELECT claims_and_answers('receipt#2', 'applied COMPLETED');
SELECT ledger_is('payment shipping receipt');

SELECT scenario('a report settles a failed step after the pivot');
SELECT reaches('receipt');
SELECT claims_and_reports('receipt#1', 'rejected', 'applied NEEDS_REVIEW receipt_rejected');
SELECT answers('receipt#1', 'applied COMPLETED');
SELECT cases_are('%(step_failed:receipt)');

SELECT scenario('an operator vouches for a refund');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'rejected', 'applied NEEDS_REVIEW cancelled');
SELECT provider_receives('payment.undo#1');
SELECT resolves('payment.undo', 'succeeded', 'applied CANCELLED cancelled');
SELECT resolves('payment.undo', 'retry', 'stale CANCELLED cancelled');

SELECT scenario('an operator accepts that the charge stands');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'rejected', 'applied NEEDS_REVIEW cancelled');
SELECT FROM saga_assign('o1', 'finance');
SELECT expect(owner, 'finance', 'the case has its owner') FROM saga_cases;
SELECT resolves('payment.undo', 'accept', 'applied CANCELLED cancelled');
SELECT ledger_is('payment');

SELECT scenario('a reversed payment is resolved as rejected');
SELECT reaches('shipping');
SELECT provider_reverses('payment#1');
SELECT notifies('payment', 'reversed', 'conflict NEEDS_REVIEW payment_reversed');
SELECT time_passes('3 minutes');
SELECT resolves('payment', 'rejected', 'applied % payment_%');
SELECT reaches(NULL);
SELECT state_is('CANCELLED payment_%');
SELECT ledger_is('payment(reversed)');

SELECT scenario('a reversal was a mistake');
SELECT reaches('shipping');
SELECT notifies('payment', 'reversed', 'conflict NEEDS_REVIEW payment_reversed');
SELECT resolves('payment', 'succeeded', 'applied PAYMENT_AUTHORIZED');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');

SELECT scenario('facts are never refused for the version');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT FROM saga_assign('o1', 'support');
SELECT answers('payment#1', 'applied PAYMENT_AUTHORIZED');

SELECT scenario('a report has settled the case before the operator does', impatient_order());
SELECT doubts('payment');
SELECT answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT resolves('payment', 'succeeded', 'duplicate PAYMENT_AUTHORIZED');
SELECT resolves('payment', resolution, 'stale PAYMENT_AUTHORIZED') FROM unnest('{retry,rejected,accept}'::text[]) resolution;

SELECT end_scenarios();
