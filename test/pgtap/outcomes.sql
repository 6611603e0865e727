-- One command: leases, each outcome with and without a lookup, and reports that come late or twice.
\ir include/harness.sql
SELECT plan(246);

SELECT scenario('a claim is a lease');
SELECT reaches('payment');
SELECT version_of() AS before_claim \gset
SELECT claims('payment#1');
SELECT expect(version_of(), :before_claim, 'a claim is no recorded change');
SELECT expect_true((sent('payment#1')).expires_at - shifted_now() BETWEEN '1 minute' AND '2 minutes', 'of the timeout');
SELECT time_passes('1 minute');
SELECT claims('');
SELECT state_is('INVENTORY_HELD');
SELECT time_passes('61 seconds');
SELECT state_is('PAYMENT_UNKNOWN');
SELECT reports('payment#1', 'retry', 'stale PAYMENT_UNKNOWN');
SELECT reports('payment#1', 'rejected', 'stale PAYMENT_UNKNOWN');
SELECT answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT claims('shipping#1');

SELECT scenario('the wire format');
SELECT FROM saga_start('flow', 'o1', order_input(), '{"tenant": "t1"}');
SELECT version_of() AS issued \gset
SELECT claims('payment#1');
SELECT expect(to_jsonb(sent('payment#1')) - '{effect_id,idempotency_key,expires_at}'::text[],
    jsonb_build_object('version', :issued) || '{"saga_id": "o1", "command": "payment", "definition": "flow",
        "step": "payment", "queue": "payments", "action": "authorize", "mode": "execute", "undo": false, "attempt": 1,
        "payload": {"amount": 45000, "currency": "KRW"}, "result": null, "meta": {"tenant": "t1"}, "may_retry": false}', 'an execution');
SELECT reports('payment#1', 'pending', 'applied PAYMENT_PENDING', '{"id": "P-1"}');
SELECT time_passes('1 hour');
SELECT claims('payment#2?');
SELECT expect((sent('payment#2')).result, '{"id": "P-1"}', 'a lookup carries the pending result');
SELECT expect((sent('payment#2')).version, :issued, 'and the version at which the command was issued');
SELECT reports('payment#2', 'retry', 'applied PAYMENT_PENDING', '{"error": 503}');
SELECT time_passes('1 hour');
SELECT claims('payment#3?');
SELECT expect((sent('payment#3')).result, '{"id": "P-1"}', 'an error body is no result');
SELECT provider_receives('payment#1');
SELECT reports('payment#3', 'succeeded', 'applied PAYMENT_AUTHORIZED', '{"id": "P-2"}');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('payment.undo#1');
SELECT expect(to_jsonb(sent('payment.undo#1')) - '{effect_id,idempotency_key,expires_at,version}'::text[],
    '{"saga_id": "o1", "command": "payment.undo", "definition": "flow", "step": "payment", "queue": "payments",
      "action": "refund", "mode": "execute", "undo": true, "attempt": 1, "result": {"id": "P-2"},
      "payload": {"amount": 45000, "currency": "KRW"}, "meta": {"tenant": "t1"}, "may_retry": false}', 'an undo');
SELECT expect(count(DISTINCT (sent).effect_id), 1, 'one effect id') FROM delivery;
SELECT expect_true(key_of('payment.undo#1') <> key_of('payment#1'), 'the undo has a key of its own');

SELECT scenario('ids that any provider takes', steps(booking(repeat('s', 40))));
SELECT starts('applied ACCEPTED', id)
FROM unnest(ARRAY['주문/17', '주문/18', '?', repeat('x', 199) || 'a', repeat('x', 199) || 'b']) id;
SELECT expect(count(*), 5, 'claimed') FROM claim_all();
SELECT expect(count(DISTINCT (sent).effect_id), 5, 'distinct and well formed') FROM delivery
WHERE (sent).effect_id ~ '^[A-Za-z0-9_-]{6,64}$' AND (sent).idempotency_key ~ '^[A-Za-z0-9_-]{6,64}$';
CREATE TEMP TABLE earlier_id AS SELECT (sent).effect_id FROM delivery;
SELECT scenario('a saga id that is used again', steps(booking(repeat('s', 40))));
SELECT starts('applied ACCEPTED', '?');
SELECT claims('?/s%');
SELECT expect_true((sent).effect_id NOT IN (TABLE earlier_id), 'names another effect') FROM delivery;

SELECT scenario('claims take the longest due first', steps(booking('flight')));
SELECT starts('applied ACCEPTED', id) FROM unnest('{c,a,b}'::text[]) id;
SELECT expect(count(*), 0, 'none from other queues') FROM saga_claim('{payments}', 10);
SELECT expect(ARRAY(SELECT saga_id FROM saga_claim('{bookings}')), '{c}', 'one by default');
SELECT expect(ARRAY(SELECT saga_id FROM saga_claim('{bookings,bookings}', 10)), '{a,b}', 'each once');

SELECT scenario('the deadline cuts a forward lease short, and no other', order_saga() || '{"deadline": "1 hour"}');
SELECT reaches('shipping');
SELECT time_passes('59 minutes');
SELECT claims('shipping#1');
SELECT expect((sent('shipping#1')).expires_at, deadline, 'the lease ends at the deadline') FROM saga_instances;
SELECT reports('shipping#1', 'unknown', 'applied SHIPPING_UNKNOWN');
SELECT claims('shipping#2?');
SELECT expect_true((sent('shipping#2')).expires_at > deadline, 'a lookup has its whole lease') FROM saga_instances;
SELECT provider_receives('shipping#1');
SELECT answers('shipping#2', 'applied SHIPPING_CREATED');
SELECT claims('receipt#1');
SELECT expect_true((sent('receipt#1')).expires_at > deadline, 'and so has a step after the pivot') FROM saga_instances;

SELECT scenario('unknown, with a lookup');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT claims_and_reports('payment#2?', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT expect_true(due_in('payment') > '0', 'the second lookup waits');
SELECT time_passes('1 hour');
SELECT claims_and_reports('payment#3?', 'retry', 'applied PAYMENT_UNKNOWN');
SELECT time_passes('1 hour');
SELECT claims('payment#4?');
SELECT time_passes('3 minutes');
SELECT time_passes('1 hour');
SELECT claims_and_reports('payment#5?', 'rejected', 'applied CANCELLED payment_rejected');
SELECT expect(ARRAY[executions, lookups]::int[], '{1,4}', 'executions and lookups') FROM saga_steps WHERE step = 'payment';

SELECT scenario('absent before the lease has ended proves nothing');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT claims_and_answers('payment#2?', 'applied PAYMENT_UNKNOWN');
SELECT claims('');
SELECT provider_receives('payment#1');
SELECT time_passes('121 seconds');
SELECT claims_and_answers('payment#3?', 'applied PAYMENT_AUTHORIZED');
SELECT ledger_is('payment');

SELECT scenario('absent counts from when the lookup was claimed, not reported');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT time_passes('1 minute');
SELECT claims('payment#2?');
SELECT time_passes('70 seconds');
SELECT answers('payment#2', 'applied PAYMENT_UNKNOWN');
SELECT time_passes('1 hour');
SELECT claims_and_answers('payment#3?', 'applied PAYMENT_PENDING');

SELECT scenario('unknown, without a lookup', changed('payment', '{"lookup": null}'));
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT provider_receives('payment#1');
SELECT claims('');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('payment#2', 'retry', 'applied PAYMENT_UNKNOWN');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('payment#3', 'applied PAYMENT_AUTHORIZED');
SELECT ledger_is('payment');

SELECT scenario('pending, with a lookup');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT reports('payment#1', 'pending', 'applied PAYMENT_PENDING', retry_after => '2 hours');
SELECT time_passes('119 minutes');
SELECT claims('');
SELECT time_passes('2 minutes');
SELECT claims_and_reports('payment#2?', 'retry', 'applied PAYMENT_PENDING');
SELECT time_passes('61 minutes');
SELECT claims_and_answers('payment#3?', 'applied PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('payment#4', 'applied PAYMENT_AUTHORIZED');

SELECT scenario('pending without a lookup costs no attempt', steps(booking('flight')));
SELECT reaches('flight');
SELECT claims_and_reports('flight#1', 'pending', 'applied FLIGHT_PENDING');
SELECT time_passes('61 minutes');
SELECT claims_and_reports('flight#2', 'pending', 'applied FLIGHT_PENDING');
SELECT time_passes('61 minutes');
SELECT claims_and_reports('flight#3', 'pending', 'applied FLIGHT_PENDING');
SELECT time_passes('61 minutes');
SELECT claims_and_answers('flight#4', 'applied COMPLETED');

SELECT scenario('pending is sticky', steps(booking('flight', '{"retry": {"attempts": 5}}')));
SELECT reaches('flight');
SELECT claims_and_reports('flight#1', 'pending', 'applied FLIGHT_PENDING');
SELECT time_passes('61 minutes');
SELECT claims_and_reports('flight#2', 'retry', 'applied FLIGHT_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('flight.undo#1');

SELECT scenario('attempts bound executions');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'retry', 'applied PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims('payment#2');
SELECT reports('payment#2', 'retry', 'applied PAYMENT_PENDING', retry_after => '1 hour');
SELECT time_passes('59 minutes');
SELECT claims('');
SELECT time_passes('2 minutes');
SELECT claims_and_reports('payment#3', 'retry', 'applied PAYMENT_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_reports('payment#4', 'retry', 'applied CANCELLED payment_failed');
SELECT claims('');

SELECT scenario('the last execution is still looked up', changed('payment', '{"retry": {"attempts": 1}}'));
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT time_passes('3 minutes');
SELECT state_is('PAYMENT_UNKNOWN');
SELECT claims_and_answers('payment#2?', 'applied COMPENSATING payment_failed');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_failed');

SELECT scenario('delays double, with jitter, up to max_delay',
    steps(booking('flight', '{"retry": {"attempts": 9, "delay": "10 minutes", "max_delay": "1 hour"}}')));
CREATE TABLE delay (attempt bigint, minutes numeric);
DO $$
BEGIN
    PERFORM saga_start('flow', 'o' || n) FROM generate_series(1, 20) n;
    FOR round IN 1..6 LOOP
        PERFORM saga_advance(saga_id, command, 'retry', attempt => attempt) FROM saga_claim('{bookings}', 20);
        INSERT INTO delay SELECT round, extract(epoch FROM due_at - updated_at) / 60
        FROM saga_outbox JOIN saga_instances USING (saga_id);
        PERFORM time_passes('61 minutes');
    END LOOP;
END $$;
SELECT expect_true(count(*) = 20 AND count(DISTINCT minutes) > 1 AND min(minutes) >= nominal / 2
                   AND max(minutes) <= least(nominal * 1.5, 60), format('delay %s is about %s minutes', attempt, nominal))
FROM delay, least(10 * 2 ^ (attempt - 1), 60) nominal GROUP BY attempt, nominal ORDER BY attempt;

CREATE FUNCTION executions_until_failure(wanted text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    FOR executions IN 0..100 LOOP
        IF NOT EXISTS (SELECT FROM saga_outbox WHERE command = wanted) THEN RETURN executions; END IF;
        PERFORM saga_advance(saga_id, command, 'retry', attempt => attempt) FROM saga_claim('{bookings}');
        PERFORM time_passes('301 seconds');
    END LOOP;
    RETURN NULL;
END $$;

SELECT scenario('default attempts', steps(booking('flight') - 'undo_retry', booking('hotel') - 'retry'));
SELECT reaches('hotel');
SELECT expect(executions_until_failure('hotel'), 10, 'before the pivot');
SELECT state_is('COMPENSATING hotel_failed');
SELECT expect(executions_until_failure('flight.undo'), 50, 'of an undo');

SELECT scenario('defaults after the pivot', steps('{"name": "ticket", "queue": "mail", "pivot": true}',
                                                  '{"name": "notice", "queue": "bookings"}'));
SELECT reaches('notice');
SELECT expect((sent('ticket#1')).action, 'ticket', 'the action is the name');
SELECT expect_true((sent('ticket#1')).expires_at - started_at BETWEEN '30 seconds' AND '59 seconds', 'the timeout')
FROM saga_instances;
SELECT expect(executions_until_failure('notice'), 50, 'attempts');

SELECT scenario('an event id is checked first, and for each command');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT notifies('payment', 'pending', 'applied PAYMENT_PENDING', event_id => 'e1');
SELECT notifies('payment', 'rejected', 'duplicate PAYMENT_PENDING', event_id => 'e1');
SELECT answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT notifies('payment', 'reversed', 'duplicate PAYMENT_AUTHORIZED', event_id => 'e1');
SELECT notifies('shipping', 'succeeded', 'applied SHIPPING_CREATED', event_id => 'e1');
SELECT expect(count(*), 2, 'inbox rows') FROM saga_inbox WHERE saga_id = 'o1' AND event_id = 'e1';

SELECT scenario('application SQL that never claims');
SELECT reaches('payment');
SELECT notifies('payment', 'succeeded', 'applied PAYMENT_AUTHORIZED');
SELECT notifies('payment', 'rejected', 'stale PAYMENT_AUTHORIZED');
SELECT notifies('payment', 'pending', 'stale PAYMENT_AUTHORIZED');
SELECT notifies('shipping', 'succeeded', 'applied SHIPPING_CREATED');
SELECT notifies('receipt', 'succeeded', 'applied COMPLETED');
SELECT claims('');

SELECT scenario('reports without an attempt, under a lease');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT notifies('payment', 'retry', 'stale INVENTORY_HELD');
SELECT notifies('payment', 'absent', 'stale INVENTORY_HELD');
SELECT notifies('payment', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT claims('');
SELECT reports('payment#1', 'retry', 'applied PAYMENT_UNKNOWN');
SELECT notifies('payment', 'rejected', 'applied CANCELLED payment_rejected');

SELECT scenario('pending without an attempt ends no lease');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT notifies('payment', 'pending', 'applied PAYMENT_PENDING');
SELECT time_passes('1 minute');
SELECT claims('');
SELECT reports('payment#1', 'rejected', 'applied CANCELLED payment_rejected');

SELECT scenario('a success from an old attempt beats the one in flight', changed('payment', '{"lookup": null}'));
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT time_passes('6 minutes');
SELECT claims('payment#2');
SELECT reports('payment#1', 'rejected', 'stale PAYMENT_UNKNOWN');
SELECT answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT reports('payment#2', 'rejected', 'stale PAYMENT_AUTHORIZED');
SELECT time_passes('3 minutes');
SELECT claims('shipping#1');

SELECT scenario('an operator retries what the provider rejected, under a new key');
SELECT reaches('receipt');
SELECT claims_and_reports('receipt#1', 'rejected', 'applied NEEDS_REVIEW receipt_rejected');
SELECT resolves('receipt', 'retry', 'applied %');
SELECT claims('receipt#2');
SELECT expect_true(key_of('receipt#2') <> key_of('receipt#1'), 'a new key');
SELECT expect((sent('receipt#2')).effect_id, (sent('receipt#1')).effect_id, 'the same effect id');
SELECT notifies('receipt', 'rejected', 'stale %', key => key_of('receipt#1'));
SELECT notifies('receipt', 'succeeded', 'conflict %');
SELECT cases_are('conflict:receipt (step_failed:receipt)');
SELECT expect_true(status <> 'COMPLETED', 'a report with neither key nor attempt moves nothing') FROM saga_instances;

SELECT scenario('a success under an earlier key that was not reversed');
SELECT reaches('receipt');
SELECT claims_and_reports('receipt#1', 'rejected', 'applied NEEDS_REVIEW receipt_rejected');
SELECT resolves('receipt', 'retry', 'applied %');
SELECT provider_receives('receipt#1');
SELECT notifies('receipt', 'succeeded', 'applied COMPLETED', key => key_of('receipt#1'));
SELECT claims('');

SELECT scenario('review_after', changed('payment', '{"review_after": "3 hours"}'));
SELECT reaches('payment');
SELECT time_passes('2 hours');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT time_passes('179 minutes');
SELECT cases_are('');
SELECT time_passes('2 minutes');
SELECT state_is('NEEDS_REVIEW payment_unknown');
SELECT cases_are('outcome_unknown:payment');
SELECT claims_and_reports('payment#2?', 'unknown', 'applied NEEDS_REVIEW payment_unknown');
SELECT time_passes('61 minutes');
SELECT provider_receives('payment#1');
SELECT claims_and_answers('payment#3?', 'applied PAYMENT_AUTHORIZED');
SELECT cases_are('(outcome_unknown:payment)');

SELECT scenario('pending_for before the pivot', changed('payment', '{"review_after": "1 hour", "pending_for": "5 hours"}'));
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'pending', 'applied PAYMENT_PENDING');
SELECT time_passes('299 minutes');
SELECT cases_are('');
SELECT claims_and_reports('payment#2?', 'pending', 'applied PAYMENT_PENDING');
SELECT time_passes('2 minutes');
SELECT state_is('COMPENSATING payment_timed_out');

SELECT scenario('pending_for of the pivot', changed('shipping', '{"pending_for": "5 hours"}'));
SELECT reaches('shipping');
SELECT claims_and_reports('shipping#1', 'pending', 'applied SHIPPING_PENDING');
SELECT time_passes('301 minutes');
SELECT state_is('NEEDS_REVIEW shipping_%');
SELECT cases_are('%:shipping');
SELECT provider_receives('shipping#1');
SELECT claims_and_answers('shipping#2?', 'applied SHIPPING_CREATED');
SELECT cases_are('(%:shipping)');

SELECT scenario('pending_for of an undo', changed('payment', '{"pending_for": "5 hours"}'));
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'pending', 'applied COMPENSATING cancelled');
SELECT time_passes('301 minutes');
SELECT cases_are('%:payment.undo');
SELECT provider_receives('payment.undo#1');
SELECT claims_and_answers('payment.undo#2?', 'applied CANCELLED cancelled');
SELECT cases_are('(%:payment.undo)');

SELECT scenario('an undo that never arrived is executed again under its key');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('payment.undo#1');
SELECT time_passes('3 minutes');
SELECT claims_and_answers('payment.undo#2?', 'applied COMPENSATING cancelled');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('payment.undo#3', 'applied CANCELLED cancelled');
SELECT provider_receives('payment.undo#1');
SELECT ledger_is('payment payment.undo');

SELECT end_scenarios();
