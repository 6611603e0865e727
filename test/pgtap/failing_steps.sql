-- Failures that do not end a saga: "on_reject", "optional" and "on_timeout".
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

SELECT scenario('a second card', changing_order());
SELECT starts('applied %');
SELECT declines('payment#1', 'applied PAYMENT_REJECTED');
SELECT stock_is('0/1/0');
SELECT claims('');
SELECT expect(saga_explain('o1') ->> 'phase', 'action_required', 'the buyer is asked');
SELECT amends('{"email": "x"}', 'applied PAYMENT_REJECTED');
SELECT claims('');
SELECT amends('{"card": "b"}', 'applied INVENTORY_HELD');
SELECT claims('payment#2');
SELECT notifies('payment', 'rejected', 'stale %', key => key_of('payment#1'));
SELECT answers('payment#2', 'applied PAYMENT_AUTHORIZED');
SELECT payload_is('payment#2', '{"amount": 45000, "card": "b"}');

SELECT scenario('three cards', changing_order());
SELECT starts('applied %');
SELECT declines('payment#1', 'applied PAYMENT_REJECTED');
SELECT amends('{"card": "b"}', 'applied %');
SELECT declines('payment#2', 'applied PAYMENT_REJECTED');
SELECT amends('{"card": "c"}', 'applied %');
SELECT declines('payment#3', 'applied COMPENSATING payment_rejected');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_rejected');
SELECT stock_is('1/0/0');
SELECT expect(array_agg((sent).may_retry ORDER BY name), '{t,t,f,f}', 'the last try and the undo may not be retried') FROM delivery;

SELECT scenario('no other card comes', changing_order());
SELECT starts('applied %');
SELECT declines('payment#1', 'applied PAYMENT_REJECTED');
SELECT time_passes('59 minutes');
SELECT state_is('PAYMENT_REJECTED');
SELECT time_passes('2 minutes');
SELECT state_is('COMPENSATING payment_rejected');

SELECT scenario('a cancel before the second card is sent', changing_order());
SELECT starts('applied %');
SELECT declines('payment#1', 'applied %');
SELECT amends('{"card": "b"}', 'applied %');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('payment.undo#1');
SELECT payload_is('payment.undo#1', '{"amount": 45000, "card": null}');
SELECT answers('payment.undo#1', 'applied CANCELLED%');

SELECT scenario('the buyer completes the first try after all', changing_order());
SELECT starts('applied %');
SELECT claims_and_reports('payment#1', 'rejected', 'applied PAYMENT_REJECTED');
SELECT provider_receives('payment#1');
SELECT notifies('payment', 'succeeded', 'applied PAYMENT_AUTHORIZED', key => key_of('payment#1'));
SELECT cases_are('');

SELECT scenario('too little stock', changed('inventory', '{"on_reject": {"wait": "1 hour"}}', changing_order()));
SELECT starts('applied INVENTORY_REJECTED', input => order_input() || '{"items": [{"sku": "SKU-A", "quantity": 2}]}');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 1}]}', 'applied INVENTORY_HELD');
SELECT stock_is('0/1/0');

CREATE FUNCTION check_coupon(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF command ->> 'payload' <> 'good' THEN PERFORM saga_reject('no such coupon'); END IF;
    RETURN jsonb_build_array(command -> 'may_retry');
END $$;
SELECT scenario('a function', steps('{"name": "coupon", "function": "public.check_coupon", "undo": null, "args": "$.input.coupon",
                                     "on_reject": {"wait": "1 hour", "times": 2}}'));
SELECT starts('applied COUPON_REJECTED', input => '{"coupon": "bad"}');
SELECT amends('{"coupon": "good"}', 'applied COMPLETED');
SELECT expect(data, '[false]', 'it is told of its last try') FROM saga_data WHERE kind = 'result';

SELECT scenario('a receipt that fails', changed('receipt', '{"optional": true}'));
SELECT starts('applied %');
SELECT claims_and_answers('payment#1', 'applied %');
SELECT claims_and_answers('shipping#1', 'applied %');
SELECT claims_and_reports('receipt#1', 'rejected', 'applied COMPLETED');
SELECT cases_are('');
SELECT provider_receives('receipt#1');
SELECT reports('receipt#1', 'succeeded', 'applied COMPLETED');
SELECT cases_are('late_effect:receipt');

SELECT scenario('an optional step that succeeds late is undone', steps(booking('extra', '{"optional": true}'), booking('b')));
SELECT starts('applied %');
SELECT claims_and_reports('extra#1', 'rejected', 'applied ACCEPTED');
SELECT provider_receives('extra#1');
SELECT reports('extra#1', 'succeeded', 'applied ACCEPTED');
SELECT cases_are('late_effect:extra');
SELECT declines('b#1', 'applied COMPENSATING%');
SELECT claims_and_answers('extra.undo#1', 'applied CANCELLED%');
SELECT cases_are('(late_effect:extra)');

SELECT scenario('an optional step in doubt', steps(booking('extra', '{"optional": true}'), booking('b')));
SELECT starts('applied %');
SELECT claims_and_reports('extra#1', 'unknown', 'applied %');
SELECT time_passes('3 minutes');
SELECT claims_and_reports('extra#2', 'unknown', 'applied COMPENSATING extra_failed');

SELECT scenario('silence is consent', steps('{"name": "review", "wait": "1 hour", "on_timeout": "continue"}',
                                            booking('b', '{"args": "lax $.results.review"}')));
SELECT starts('applied %');
SELECT time_passes('61 minutes');
SELECT claims('b#1');
SELECT payload_is('b#1', 'null');
SELECT cases_are('');
SELECT notifies('review', 'rejected', 'applied COMPENSATING review_rejected');
SELECT answers('b#1', 'applied %');

SELECT scenario('but a no is a no', steps('{"name": "review", "wait": "1 hour", "on_timeout": "continue"}', booking('b')));
SELECT starts('applied %');
SELECT notifies('review', 'rejected', 'applied CANCELLED review_rejected');

SELECT refuses(format('SELECT saga_define(''bad'', %L)', changed(step, patch::jsonb)), 'SG005', patch)
FROM (VALUES ('shipping', '{"optional": true}'), ('inventory', '{"optional": true}'), ('payment', '{"on_reject": {}}'),
             ('payment', '{"on_reject": true}'), ('payment', '{"on_reject": {"wait": "1 hour", "times": 0}}'),
             ('payment', '{"on_reject": {"wait": "10"}}'), ('payment', '{"on_timeout": "continue"}')) bad (step, patch);

SELECT * FROM end_scenarios();
