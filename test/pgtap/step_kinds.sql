-- wait, sleep, parallel, when and args, on the way forward and on the way back.
\ir include/harness.sql
SELECT plan(139);

CREATE FUNCTION approval() RETURNS jsonb LANGUAGE sql RETURN steps(
    booking('flight'), '{"name": "approval", "wait": "3 hours", "state": "APPROVED"}',
    booking('hotel', '{"args": {"by": "$.results.approval.by"}}'));

SELECT scenario('a wait is answered', approval());
SELECT reaches(NULL);
SELECT time_passes('179 minutes');
SELECT claims('');
SELECT notifies('approval', 'succeeded', 'applied APPROVED', '{"by": "finance"}');
SELECT notifies('approval', 'succeeded', 'duplicate APPROVED', '{"by": "sales"}');
SELECT time_passes('2 minutes');
SELECT claims_and_answers('hotel#1', 'applied COMPLETED');
SELECT expect((sent('hotel#1')).payload, '{"by": "finance"}', 'its result is there for later steps');

SELECT scenario('a wait is refused', approval());
SELECT reaches(NULL);
SELECT notifies('approval', 'rejected', 'applied COMPENSATING approval_rejected');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED approval_rejected');

SELECT scenario('a wait runs out', approval());
SELECT reaches(NULL);
SELECT time_passes('181 minutes');
SELECT state_is('COMPENSATING approval_timed_out');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED approval_timed_out');
SELECT notifies('approval', 'succeeded', 'applied %', '{"by": "finance"}');
SELECT cases_are('%late_effect:approval%');
SELECT claims('');

SELECT scenario('an early answer is kept', approval());
SELECT reaches('flight');
SELECT notifies('approval', 'succeeded', 'deferred ACCEPTED', '{"by": "finance"}', 'e1');
SELECT notifies('approval', 'succeeded', 'duplicate ACCEPTED', '{"by": "finance"}', 'e1');
SELECT claims_and_answers('flight#1', 'applied APPROVED');
SELECT claims_and_answers('hotel#1', 'applied COMPLETED');
SELECT expect((sent('hotel#1')).payload, '{"by": "finance"}', 'with its result');
SELECT cases_are('');

SELECT scenario('an early refusal turns back at once', approval());
SELECT reaches('flight');
SELECT notifies('approval', 'rejected', 'applied CANCELLED approval_rejected');
SELECT claims('');

SELECT scenario('a cancel during a wait', approval());
SELECT reaches(NULL);
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED cancelled');
SELECT version_of() AS final_version \gset
SELECT time_passes('4 hours');
SELECT expect(version_of(), :final_version, 'its timer is gone');

SELECT scenario('a wait runs out after the pivot', steps(
    '{"name": "ticket", "queue": "bookings", "pivot": true}', '{"name": "signature", "wait": "90 days"}'));
SELECT reaches(NULL);
SELECT time_passes('89 days');
SELECT state_is('ACCEPTED');
SELECT time_passes('2 days');
SELECT state_is('NEEDS_REVIEW signature_timed_out');
SELECT notifies('signature', 'succeeded', 'applied COMPLETED');

CREATE FUNCTION cooling_off() RETURNS jsonb LANGUAGE sql
RETURN steps(booking('flight'), '{"name": "pause", "sleep": "2 hours", "state": "RESTED"}', booking('hotel'));

SELECT scenario('a sleep', cooling_off());
SELECT reaches(NULL);
SELECT time_passes('119 minutes');
SELECT claims('');
SELECT time_passes('2 minutes');
SELECT state_is('RESTED');
SELECT claims_and_answers('hotel#1', 'applied COMPLETED');

SELECT scenario('a cancel during a sleep', cooling_off());
SELECT reaches(NULL);
SELECT cancels('applied COMPENSATING cancelled');
SELECT time_passes('3 hours');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED cancelled');

SELECT scenario('a sleep that is swept after the deadline', cooling_off());
SELECT reaches(NULL);
SELECT time_passes('31 hours');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED deadline');

CREATE FUNCTION in_parallel(VARIADIC branches jsonb[]) RETURNS jsonb LANGUAGE sql RETURN steps(
    booking('visa'), jsonb_build_object('name', 'both', 'state', 'BOOKED', 'parallel', to_jsonb(branches)), booking('car'));

SELECT scenario('branches run at once, and are undone together', in_parallel(booking('flight'), booking('hotel')));
SELECT reaches('flight');
SELECT claims('flight#1 hotel#1');
SELECT answers('hotel#1', 'applied ACCEPTED');
SELECT claims('');
SELECT answers('flight#1', 'applied BOOKED');
SELECT claims_and_reports('car#1', 'rejected', 'applied COMPENSATING car_rejected');
SELECT claims('flight.undo#1 hotel.undo#1');
SELECT answers('flight.undo#1', 'applied COMPENSATING car_rejected');
SELECT claims('');
SELECT answers('hotel.undo#1', 'applied COMPENSATING car_rejected');
SELECT claims_and_answers('visa.undo#1', 'applied CANCELLED car_rejected');

SELECT scenario('one branch fails while the other is leased', in_parallel(booking('flight'), booking('hotel')));
SELECT reaches('flight');
SELECT claims('flight#1 hotel#1');
SELECT reports('hotel#1', 'rejected', 'applied COMPENSATING hotel_rejected');
SELECT claims('');
SELECT answers('flight#1', 'applied COMPENSATING hotel_rejected');
SELECT claims_and_answers('flight.undo#1', 'applied COMPENSATING hotel_rejected');
SELECT claims_and_answers('visa.undo#1', 'applied CANCELLED hotel_rejected');
SELECT ledger_is('visa flight flight.undo visa.undo');

SELECT scenario('one branch fails before the other is claimed', in_parallel(booking('flight'), booking('hotel')));
SELECT reaches('flight');
SELECT notifies('hotel', 'rejected', 'applied COMPENSATING hotel_rejected');
SELECT claims_and_answers('visa.undo#1', 'applied CANCELLED hotel_rejected');

SELECT scenario('nothing moves past a branch in doubt', in_parallel(booking('flight'), booking('hotel', '{"lookup": "find"}')));
SELECT reaches('flight');
SELECT claims('flight#1 hotel#1');
SELECT reports('hotel#1', 'unknown', 'applied HOTEL_UNKNOWN');
SELECT answers('flight#1', 'applied HOTEL_UNKNOWN');
SELECT provider_receives('hotel#1');
SELECT claims_and_answers('hotel#2?', 'applied BOOKED');

SELECT scenario('branches of every kind', in_parallel(booking('flight'), '{"name": "approval", "wait": "3 hours"}',
    '{"name": "pause", "sleep": "1 hour"}', booking('hotel', '{"when": "$.input.amount < 10"}')));
SELECT reaches('flight');
SELECT claims_and_answers('flight#1', 'applied ACCEPTED');
SELECT notifies('approval', 'succeeded', 'applied ACCEPTED');
SELECT time_passes('61 minutes');
SELECT claims_and_answers('car#1', 'applied COMPLETED');

SELECT scenario('a wait runs out beside a branch that is done', in_parallel(booking('flight'),
    '{"name": "approval", "wait": "3 hours"}', '{"name": "pause", "sleep": "9 hours"}'));
SELECT reaches(NULL);
SELECT time_passes('181 minutes');
SELECT claims_and_answers('flight.undo#1', 'applied COMPENSATING approval_timed_out');
SELECT claims_and_answers('visa.undo#1', 'applied CANCELLED approval_timed_out');

SELECT scenario('a skipped step is not run, named or undone', steps(
    booking('flight', '{"when": "$.input.amount > 10", "state": "FLYING"}'),
    booking('hotel', '{"when": "lax $.input.nights > 0", "state": "LODGED", "args": "$.input.nights"}'),
    booking('car', '{"when": "exists($.results.flight)"}')));
SELECT starts('applied ACCEPTED');
SELECT claims_and_answers('flight#1', 'applied FLYING');
SELECT expect(status, 'skipped', 'hotel') FROM saga_steps WHERE step = 'hotel';
SELECT notifies('hotel', 'succeeded', 'unexpected FLYING');
SELECT claims_and_reports('car#1', 'rejected', 'applied COMPENSATING car_rejected');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED car_rejected');

SELECT scenario('a whole parallel is skipped', changed('both', '{"when": "$.input.amount < 0"}', in_parallel(booking('flight'), booking('hotel'))));
SELECT reaches(NULL);
SELECT ledger_is('visa car');
SELECT state_is('COMPLETED');

SELECT scenario('a skipped hold needs no stock', changed('inventory', '{"when": "$.input.amount < 0"}'));
SELECT reaches(NULL);
SELECT state_is('COMPLETED');
SELECT stock_is('1/0/0');

SELECT scenario('a typo never skips a payment', changed('payment', '{"when": "$.input.amuont > 0"}'));
SELECT starts('applied NEEDS_REVIEW%');
SELECT cases_are('error:payment');
SELECT claims('');
SELECT cannot_resolve('payment', 'accept');
SELECT resolves('payment', 'retry', 'applied NEEDS_REVIEW%');
SELECT cancels('applied CANCELLED %');
SELECT stock_is('1/0/0');

SELECT scenario('a when that is no predicate', steps(booking('flight', '{"when": "$.input.amount"}')));
SELECT starts('applied NEEDS_REVIEW%');
SELECT cases_are('error:flight');

SELECT scenario('a path that fails later', steps(booking('flight'), booking('hotel', '{"args": "$.results.flight.city"}')));
SELECT reaches('flight');
SELECT claims_and_answers('flight#1', 'applied NEEDS_REVIEW%');
SELECT cases_are('error:hotel');
SELECT time_passes('31 hours');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED deadline');

SELECT scenario('args is a template', steps(booking('flight', '{"args": {
    "id": "$.id", "deep": [{"sku": "$.input.items[0].sku"}, 7, null, true, "US$"], "$.key": "lax",
    "missing": "lax $.input.nothing", "whole": "$.input.items", "sum": "$.input.amount + 1", "empty": {}}}')));
SELECT reaches(NULL);
SELECT expect((sent('flight#1')).payload, '{"id": "o1", "deep": [{"sku": "SKU-A"}, 7, null, true, "US$"],
    "$.key": "lax", "missing": null, "whole": [{"sku": "SKU-A", "quantity": 1}], "sum": 45001, "empty": {}}', 'payload');

SELECT scenario('input is never read as a path', steps(booking('flight', '{"args": {"name": "$.input.name"}}')));
SELECT starts('applied ACCEPTED', 'o1', '{"name": "$.id"}');
SELECT claims('flight#1');
SELECT expect((sent('flight#1')).payload, '{"name": "$.id"}', 'payload');

SELECT scenario('each change of state is published', order_saga() || '{"publish": "orders"}');
SELECT reaches(NULL);
SELECT answers('receipt#1', 'duplicate COMPLETED');
SELECT FROM saga_assign('o1', 'support');
SELECT notifies('payment', 'reversed', 'conflict COMPLETED');
CREATE TEMP TABLE published AS SELECT * FROM saga_claim_events('{orders}');
SELECT expect(array_agg(payload ->> 'state' ORDER BY id),
              '{ACCEPTED,INVENTORY_HELD,PAYMENT_AUTHORIZED,SHIPPING_CREATED,COMPLETED}', 'once, in order') FROM published;
SELECT expect(count(*), 5, 'with the saga''s id and version') FROM published p JOIN saga_history h
ON (h.saga_id, h.saga_id, h.version::text, h.state) = (p.key, p.payload ->> 'saga_id', p.payload ->> 'version', p.payload ->> 'state');

SELECT end_scenarios();
