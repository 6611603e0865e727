-- saga_amend: what may change, and what it is too late for.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

SELECT scenario('an address after payment', changing_order());
SELECT starts('applied INVENTORY_HELD');
SELECT amends('{}', 'duplicate INVENTORY_HELD');
SELECT amends('{"amount": 45000}', 'duplicate %');
SELECT amends('{"address": {"city": "Seoul", "zip": "1"}}', 'applied INVENTORY_HELD');
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT amends('{"amount": 1}', 'too_late PAYMENT_AUTHORIZED Step "payment" may have had its effect%');
SELECT amends('{"address": {"city": "Busan", "zip": null}}', 'applied PAYMENT_AUTHORIZED');
SELECT claims('shipping#1');
SELECT payload_is('shipping#1', '{"to": {"city": "Busan"}}');
SELECT expect(right(key_of('shipping#1'), 3), '-d1', 'a key that nobody has seen stays');
SELECT amends('{"address": {"city": "Daegu"}}', 'too_late % Step "shipping" %');
SELECT amends('{"email": "a@b.c"}', 'applied %');
SELECT answers('shipping#1', 'applied SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT payload_is('receipt#1', '{"to": "a@b.c"}');
SELECT amends('{"email": "x"}', 'too_late COMPLETED The saga has finished.');
SELECT starts('duplicate COMPLETED');
SELECT expect(count(*), 3::bigint, 'history keeps each patch') FROM saga_data WHERE kind = 'patch';
SELECT saga_erase('o1') \gset
SELECT expect(count(*), 0::bigint, 'and erasure blanks them') FROM saga_data;

SELECT scenario('a step that was only told to retry', changing_order());
SELECT starts('applied %');
SELECT claims_and_reports('payment#1', 'retry', 'applied PAYMENT_PENDING');
SELECT amends('{"amount": 100}', 'applied INVENTORY_HELD');
SELECT claims('payment#2');
SELECT payload_is('payment#2', '{"amount": 100, "card": null}');
SELECT expect(right(key_of('payment#2'), 3), '-d2', 'a key that was handed out is replaced');
SELECT expect((sent('payment#2')).effect_id, (sent('payment#1')).effect_id, 'and the effect id is not');
SELECT reports('payment#2', 'retry', 'applied %');
SELECT provider_receives('payment#1');
SELECT reports('payment#1', 'succeeded', 'conflict NEEDS_REVIEW%');
SELECT cases_are('conflict:payment');
SELECT cancels('applied %');
SELECT claims('payment.undo#1');
SELECT payload_is('payment.undo#1', '{"amount": 45000, "card": null}');
SELECT answers('payment.undo#1', 'applied %');

SELECT scenario('the first card''s result is not the second''s', changing_order());
SELECT starts('applied %');
SELECT claims('payment#1');
SELECT reports('payment#1', 'pending', 'applied %', '{"id": "first"}');
SELECT notifies('payment', 'rejected', 'applied PAYMENT_REJECTED');
SELECT amends('{"card": "b"}', 'applied %');
SELECT claims_and_reports('payment#2', 'unknown', 'applied %');
SELECT claims('payment#3?');
SELECT provider_receives('payment#2');
SELECT reports('payment#3', 'succeeded', 'applied PAYMENT_AUTHORIZED');
SELECT cancels('applied %');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED%');
SELECT expect((sent(name)).result, NULL, 'the result in ' || name) FROM unnest('{payment#2,payment#3,payment.undo#1}'::text[]) name;

SELECT scenario('but the undo of the first card has it', changing_order());
SELECT starts('applied %');
SELECT claims('payment#1');
SELECT reports('payment#1', 'pending', 'applied %', '{"id": "first"}');
SELECT notifies('payment', 'rejected', 'applied PAYMENT_REJECTED');
SELECT amends('{"card": "b"}', 'applied %');
SELECT cancels('applied %');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED%');
SELECT expect((sent('payment.undo#1')).result, '{"id": "first"}', 'while the second was never sent');

SELECT scenario('a step in doubt', changing_order());
SELECT starts('applied %');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT amends('{"card": "b"}', 'too_late PAYMENT_UNKNOWN %');

SELECT scenario('a step without args');
SELECT starts('applied %');
SELECT amends('{"note": 1}', 'applied %');
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT amends('{"note": 2}', 'applied %');
SELECT claims('shipping#1');
SELECT payload_is('shipping#1', order_input() || '{"note": 2}');
SELECT amends('{"note": 3}', 'too_late % Give it "args"%');
SELECT answers('shipping#1', 'applied %');

SELECT scenario('a step without args keeps the input that it was sent', steps(booking('a'), booking('b')));
SELECT starts('applied %', input => '{"n": 1}');
SELECT claims_and_reports('a#1', 'retry', 'applied %');
SELECT amends('{"n": 2}', 'applied %');
SELECT provider_receives('a#1');
SELECT reports('a#1', 'succeeded', 'conflict %');
SELECT cancels('applied %');
SELECT claims('a.undo#1');
SELECT payload_is('a.undo#1', '{"n": 1}');
SELECT answers('a.undo#1', 'applied %');

SELECT scenario('the lines of a hold', changing_order());
SELECT restock('SKU-A', 2);
SELECT restock('SKU-B', 1);
SELECT starts('applied %');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 3}, {"sku": "SKU-B", "quantity": 1}]}', 'applied %');
SELECT stock_is('0/3/0');
SELECT stock_is('0/1/0', 'SKU-B');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 1}, {"sku": "SKU-B", "quantity": 2}]}',
              'refused INVENTORY_HELD Step "inventory" lacks the stock of "SKU-B".');
SELECT stock_is('0/3/0');
SELECT claims_and_answers('payment#1', 'applied %');
SELECT stock_is('0/0/3');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 2}]}', 'applied %');
SELECT stock_is('1/0/2');
SELECT stock_is('1/0/0', 'SKU-B');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 1}], "amount": 1}', 'too_late %');
SELECT stock_is('1/0/2');
SELECT claims('shipping#1');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 1}]}', 'too_late % Step "inventory" %');
SELECT reports('shipping#1', 'rejected', 'applied COMPENSATING%');
SELECT amends('{"email": "x"}', 'too_late % turning back.');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED%');
SELECT stock_is('3/0/0');

SELECT scenario('a hold that has run out, though no sweep has noticed', changing_order());
SELECT starts('applied %');
SET saga.time_shift = '11 hours';
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 1}, {"sku": "x", "quantity": 1}]}', 'too_late %');

SELECT scenario('conditions', steps(booking('gift', '{"when": "$.input.gift == true", "args": {}}'), booking('b', '{"args": {}}'),
                                    booking('wrap', '{"when": "$.input.wrap == true", "args": {}}')));
SELECT starts('applied %', input => '{"gift": false, "wrap": false}');
SELECT amends('{"gift": true}', 'too_late % Step "gift" was already run or skipped%');
SELECT amends('{"wrap": true}', 'applied %');
SELECT claims_and_answers('b#1', 'applied %');
SELECT claims_and_answers('wrap#1', 'applied COMPLETED');

SELECT scenario('a path that failed', steps(booking('a', '{"when": "$.input.on == true", "args": "$.input.what"}')));
SELECT starts('applied NEEDS_REVIEW%', input => '{"on": true}');
SELECT amends('{"what": 1}', 'applied ACCEPTED');
SELECT cases_are('(error:a)');
SELECT claims_and_answers('a#1', 'applied COMPLETED');
SELECT payload_is('a#1', '1');

SELECT scenario('a patch cannot break a step whose "when" has let it begin',
                steps('{"name": "stock", "when": "$.input.on == true", "hold": "$.input.items", "on_reject": {"wait": "1 hour"}}',
                      booking('a', '{"when": "$.input.on == true", "args": "$.input.what"}'), '{"name": "sold", "confirm": "stock"}'));
SELECT starts('applied STOCK_REJECTED', input => '{"on": true, "what": 1, "items": [{"sku": "SKU-A", "quantity": 2}]}');
SELECT refuses($$SELECT saga_amend('o1', '{"items": []}')$$, 'SG006', 'its lines');
SELECT amends('{"items": [{"sku": "SKU-A", "quantity": 1}]}', 'applied ACCEPTED');
SELECT refuses($$SELECT saga_amend('o1', '{"what": null}')$$, 'SG006', 'or its payload');
SELECT cases_are('');

SELECT scenario('an address that the carrier refuses after the pivot',
                steps(booking('a', '{"args": {}}') - '{undo,undo_retry}'::text[] || '{"pivot": true}',
                      booking('b', '{"args": "$.input.to"}') - '{undo,undo_retry}'::text[]));
SELECT starts('applied %', input => '{"to": "nowhere"}');
SELECT claims_and_answers('a#1', 'applied %');
SELECT declines('b#1', 'applied NEEDS_REVIEW%');
SELECT amends('{"to": "Seoul"}', 'applied ACCEPTED');
SELECT cases_are('(step_failed:b)');
SELECT claims_and_answers('b#2', 'applied COMPLETED');
SELECT payload_is('b#2', '"Seoul"');

SELECT scenario('what was approved', steps(booking('a', '{"args": {}}'), '{"name": "approval", "wait": "1 hour", "args": "$.input.amount"}'));
SELECT starts('applied %');
SELECT amends('{"amount": 2}', 'applied %');
SELECT notifies('approval', 'succeeded', 'deferred %');
SELECT amends('{"amount": 3}', 'too_late % Step "approval" %');

SELECT scenario('a step that the buyer may have done alone', steps(booking('a', '{"args": {}}'),
                booking('pay', '{"undo_always": true, "args": "$.input.amount"}')));
SELECT starts('applied %');
SELECT amends('{"amount": 2}', 'too_late % Step "pay" %');
SELECT amends('{"other": 2}', 'applied %');

SELECT scenario('bad patches', changing_order());
SELECT starts('applied %');
SELECT refuses($$SELECT saga_amend('o1', '{"amount": null}')$$, 'SG006', 'a key that a step needs');
SELECT refuses($$SELECT saga_amend('o1', '{"items": 3}')$$, 'SG006', 'lines that are no list');
SELECT refuses($$SELECT saga_amend('o1', '[]')$$, '22023', 'a patch that is no object');
SELECT refuses($$SELECT saga_amend('o1', to_jsonb('{"card": 1}'::text))$$, '22023', 'a patch encoded twice');
SELECT refuses($$SELECT saga_amend('o1', NULL)$$, '22004', 'no patch');
SELECT refuses($$SELECT saga_amend('none', '{}')$$, 'SG001', 'no saga');
SELECT expect(disposition, 'version_conflict', 'another version') FROM saga_amend('o1', '{"card": 1}', NULL, 99);
SELECT expect(version_of(), 2::bigint, 'none of them changed anything');

SELECT * FROM end_scenarios();
