-- saga_migrate: mending a definition under sagas that are in flight.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

CREATE FUNCTION ships() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT starts('applied %') UNION ALL SELECT claims_and_answers('payment#1', 'applied %')
    UNION ALL SELECT claims_and_answers('shipping#1', 'applied %')
$$;

SELECT scenario('a queue that nobody works', changed('receipt', '{"queue": "mial"}'));
SELECT ships();
SELECT claims('');
SELECT migrates(order_saga(), 'applied SHIPPING_CREATED');
SELECT migrates(order_saga(), 'duplicate %');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT payload_is('receipt#1', order_input());
SELECT migrates(changed('receipt', '{"timeout": "3 minutes"}'), 'too_late COMPLETED %');
SELECT expect(array_agg(definition_version - first ORDER BY h.version), '{0,0,0,0,0,1,1}', 'history has each entry under its version')
FROM saga_history h, (SELECT min(definition_version) AS first FROM saga_history) f;

SELECT scenario('a path that fails', changed('receipt', '{"args": "$.results.shipping.typo"}'));
SELECT ships();
SELECT cases_are('error:receipt');
SELECT migrates(changed('receipt', '{"name": "mail", "args": "$.results.shipping.reply_to"}'),
                'applied SHIPPING_CREATED');
SELECT cases_are('(error:receipt)');
SELECT claims_and_answers('mail#1', 'applied COMPLETED');
SELECT payload_is('mail#1', '"shipping#1"');
SELECT expect(steps ->> 'receipt', 'failed', 'a replay knows the steps of its time') FROM saga_replay('o1', 6);
SELECT expect(command, 'mail', 'and so does saga_data') FROM saga_data WHERE kind = 'payload' AND version > 6;

SELECT scenario('an action that the provider refuses', changed('receipt', '{"action": "sned"}'));
SELECT ships();
SELECT declines('receipt#1', 'applied NEEDS_REVIEW%');
SELECT migrates(order_saga() #- '{steps,4}', 'refused NEEDS_REVIEW Step "receipt" %');
SELECT migrates(order_saga(), 'applied SHIPPING_CREATED');
SELECT claims_and_answers('receipt#2', 'applied COMPLETED');
SELECT expect(concat_ws(' ', (sent('receipt#2')).action, right(key_of('receipt#2'), 2)), 'send d2', 'it has a new key');

SELECT scenario('a declined payment that is still open at its provider', changing_order());
SELECT starts('applied %');
SELECT declines('payment#1', 'applied PAYMENT_REJECTED');
SELECT migrates(changed('payment', '{"queue": "bookings"}', changing_order()), 'refused % must keep its queue.');

SELECT scenario('steps are removed', steps(booking('a'), booking('b'), booking('c', '{"args": 3}')));
SELECT starts('applied %');
SELECT claims_and_answers('a#1', 'applied %');
SELECT migrates(steps(booking('a')), 'applied COMPLETED');
SELECT claims('');

SELECT scenario('steps are added', steps(booking('a'), booking('b', '{"args": 1}')));
SELECT starts('applied %');
SELECT claims_and_answers('a#1', 'applied %');
SELECT migrates(steps(booking('a'), booking('new'), booking('b', '{"args": 2}')), 'applied %');
SELECT claims_and_answers('new#1', 'applied %');
SELECT payload_is('new#1', order_input());
SELECT claims_and_answers('b#1', 'applied COMPLETED');
SELECT payload_is('b#1', '2');

SELECT scenario('what a touched step must keep');
SELECT starts('applied %');
SELECT claims('payment#1');
SELECT migrates(definition, 'refused INVENTORY_HELD Step "payment" %' || why)
FROM (VALUES (changed('payment', '{"name": "pay"}'), 'position, name and kind.'),
             (changed('payment', '{"queue": "other"}'), 'queue and action%'),
             (changed('payment', '{"action": "charge"}'), 'queue and action%'),
             (changed('payment', '{"lookup": null}'), 'lose a lookup.'),
             (jsonb_set(changed('payment', '{"undo_lookup": null, "undo_retry": null}'), '{steps,1,undo}', 'null'), 'lose its undo.'))
     bad (definition, why);
SELECT migrates(changed('receipt', '{"args": "$.input.email"}'), 'refused % The new version cannot run: %"receipt"%');
SELECT migrates(changed('payment', '{"args": 1, "undo": "void"}'), 'applied %');
SELECT answers('payment#1', 'applied %');
SELECT cancels('applied %');
SELECT claims('payment.undo#1');
SELECT payload_is('payment.undo#1', '{"amount": 45000, "currency": "KRW"}');
SELECT expect((sent('payment.undo#1')).action, 'void', 'its undo is the new one');
SELECT answers('payment.undo#1', 'applied CANCELLED%');

SELECT scenario('a touched step gains and loses args', steps(booking('a'), booking('b', '{"args": 1}'), booking('c')));
SELECT starts('applied %');
SELECT claims_and_answers('a#1', 'applied %');
SELECT claims_and_answers('b#1', 'applied %');
SELECT migrates(steps(booking('a', '{"args": 2}'), booking('b'), booking('c')), 'applied %');
SELECT cancels('applied %');
SELECT claims_and_answers('b.undo#1', 'applied %');
SELECT payload_is('b.undo#1', '1');
SELECT claims_and_answers('a.undo#1', 'applied %');
SELECT payload_is('a.undo#1', order_input());

SELECT scenario('the pivot cannot move past a touched step', steps(booking('a'), booking('b')));
SELECT starts('applied %');
SELECT claims('a#1');
SELECT migrates(steps('{"name": "a", "queue": "bookings", "pivot": true}'), 'refused % Step "a" %pivot.');
SELECT answers('a#1', 'applied %');

SELECT scenario('an undo that no worker can send', steps(booking('a', '{"undo": "cancle"}'), booking('b')));
SELECT starts('applied %');
SELECT claims_and_answers('a#1', 'applied %');
SELECT cancels('applied %');
SELECT claims_and_reports('a.undo#1', 'error', 'applied NEEDS_REVIEW%');
SELECT migrates(steps(booking('a'), booking('b')), 'applied COMPENSATING%');
SELECT claims_and_answers('a.undo#2', 'applied CANCELLED%');

SELECT scenario('a hold keeps its lines when its path changes', changed('inventory', '{"ttl": "$.input.ttl"}', changing_order()));
SELECT restock('SKU-B', 5);
SELECT starts('applied %', input => order_input() || '{"ttl": "1 hour", "lines": [{"sku": "SKU-B", "quantity": 5}]}');
SELECT migrates(changed('inventory', '{"ttl": "$.input.ttl", "hold": "$.input.lines"}', changing_order()), 'applied %');
SELECT amends('{"ttl": "2 hours"}', 'applied %');
SELECT expect(items, order_input() -> 'items', 'and when its ttl does') FROM saga_holds;
SELECT cancels('applied CANCELLED%');
SELECT stock_is('1/0/0');
SELECT stock_is('5/0/0', 'SKU-B');

SELECT scenario('what a step read under the earlier version still binds',
                steps(booking('review', '{"when": "$.input.risk > 1000", "args": {}}'), booking('pay', '{"args": "$.input.amount"}'),
                      booking('all'), '{"name": "approval", "wait": "1 hour", "args": "$.input.limit"}'));
SELECT starts('applied %', input => '{"risk": 500, "amount": 5, "total": 5, "limit": 1}');
SELECT claims_and_answers('pay#1', 'applied %');
SELECT claims_and_answers('all#1', 'applied %');
SELECT migrates(steps(booking('review', '{"when": "$.input.risk > 100", "args": {}}'), booking('pay', '{"args": "$.input.total"}'),
                      booking('all', '{"args": {}}'), '{"name": "approval", "wait": "1 hour"}'), 'applied %');
SELECT amends('{"amount": 500}', 'too_late % Step "pay" %');
SELECT amends('{"limit": 500}', 'too_late % Step "approval" %');
SELECT amends('{"risk": 5000}', 'too_late % Step "review" %');
SELECT amends('{"risk": 600, "address": "Busan"}', 'applied %');

SELECT scenario('an undo does not get the payload of the step that was in its place',
                steps(booking('a', '{"args": "$.input.amount"}'), booking('z')));
SELECT starts('applied %');
SELECT migrates(steps(booking('b', '{"when": "$.input.amount > 0", "args": "$.input.typo"}'), booking('z')), 'applied NEEDS_REVIEW%');
SELECT resolves('b', 'succeeded', 'applied %');
SELECT cancels('applied %');
SELECT claims('b.undo#1');
SELECT payload_is('b.undo#1', '{}');
SELECT reports('b.undo#1', 'succeeded', 'applied CANCELLED%');

SELECT scenario('an erased saga whose undo needs mending', steps(booking('a', '{"undo": "cancle", "args": "$.input.amount"}')) || '{"amount": "$.input.amount"}');
SELECT starts('applied %');
SELECT claims_and_reports('a#1', 'retry', 'applied %');
SELECT cancels('applied CANCELLED%');
SELECT saga_erase('o1') \gset
SELECT answers('a#1', 'applied COMPENSATING%');
SELECT claims_and_reports('a.undo#1', 'error', 'applied NEEDS_REVIEW%');
SELECT amends('{"x": 1}', 'too_late % turning back.');
SELECT migrates(steps(booking('a', '{"args": "$.input.amount"}')) || '{"amount": "$.input.amount"}', 'applied COMPENSATING%');
SELECT expect(amount, 45000::bigint, 'it keeps its amount') FROM saga_instances;
SELECT claims_and_answers('a.undo#2', 'applied CANCELLED%');

SELECT scenario('a sleep goes on', steps('{"name": "nap", "sleep": "1 hour"}', booking('b')));
SELECT starts('applied %');
SELECT time_passes('50 minutes');
SELECT migrates(steps('{"name": "nap", "sleep": "70 minutes"}', booking('b')), 'applied %');
SELECT time_passes('19 minutes');
SELECT claims('');
SELECT time_passes('2 minutes');
SELECT claims('b#1');
SELECT answers('b#1', 'applied %');
SELECT refuses($$SELECT saga_migrate('o1', 999, 'why')$$, 'SG002', 'no such version');
SELECT refuses($$SELECT saga_migrate('o1', NULL, 'why')$$, '22004', 'no version');
SELECT refuses($$SELECT saga_migrate('o1', 1, ' ')$$, '22023', 'no note');
SELECT * FROM end_scenario();

SELECT saga_define('many', steps(booking('a', '{"queue": "typo"}'))) \gset
SELECT count(saga_start('many', 'm' || n)) FROM generate_series(1, 1000) n \gset
SELECT saga_define('many', steps(booking('a'))) \gset
SELECT is(count(*), 1000::bigint, 'a thousand sagas are one statement')
FROM saga_instances i, saga_migrate(i.saga_id, 2, 'typo') m WHERE i.definition = 'many' AND m.disposition = 'applied';
SELECT is(count(*), 1000::bigint, 'and their commands have moved') FROM saga_claim('{bookings}', 2000);

SELECT * FROM finish();
