-- Steps that run other sagas as children.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

CREATE FUNCTION last_call(name text, patch jsonb = '{}') RETURNS jsonb
RETURN (booking(name) - '{undo,undo_retry}'::text[]) || '{"pivot": true}' || patch;

SELECT saga_define('parcel', steps('{"name": "stock", "hold": "$.input.items"}', '{"name": "sold", "confirm": "stock"}',
                                   last_call('label', '{"args": {"to": "$.input.to"}}')) || '{"amount": "$.input.amount"}'),
       saga_define('room', steps(booking('book')) || '{"amount": "lax $.input.amount"}'),
       saga_define('ups', steps(last_call('ups'))), saga_define('dhl', steps(last_call('dhl'))) \gset

CREATE FUNCTION cart(patch jsonb = '{}') RETURNS jsonb
RETURN steps(booking('auth', '{"args": {}}'),
             '{"name": "parcels", "saga": "parcel", "each": "$.input.sellers", "require": "any", "pivot": true,
               "args": {"items": "$.item.items", "amount": "$.item.amount", "to": "$.input.to"}}' || patch,
             last_call('capture', '{"args": "$.results.parcels.amount"}') - 'pivot');
CREATE FUNCTION sellers() RETURNS jsonb
RETURN '{"to": "Seoul", "sellers": [{"amount": 100, "items": [{"sku": "SKU-A", "quantity": 1}]},
                                    {"amount": 20, "items": [{"sku": "SKU-B", "quantity": 1}]}]}'::jsonb;
CREATE FUNCTION trip(patch jsonb = '{}') RETURNS jsonb
RETURN steps(booking('auth', '{"args": {}}'), '{"name": "rooms", "saga": "room", "each": "$.input.rooms"}' || patch,
             last_call('ticket', '{"args": {}}'));
CREATE FUNCTION authorizes(input jsonb) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT starts('applied %', input => input) UNION ALL SELECT claims_and_answers('auth#1', 'applied %')
$$;
CREATE FUNCTION books_both_rooms() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT authorizes('{"rooms": [{"amount": 1}, {"amount": 2}]}');
    RETURN NEXT claims('o1~>rooms.0/book#1 o1~>rooms.1/book#1');
    RETURN NEXT answers('o1~>rooms.0/book#1', 'applied AWAITING_PARENT');
    RETURN NEXT answers('o1~>rooms.1/book#1', 'applied AWAITING_PARENT');
END $$;

SELECT scenario('one seller is out of stock', cart());
SELECT authorizes(sellers());
SELECT state_is('CANCELLED insufficient_stock', 'o1~>parcels.1');
SELECT claims_and_answers('o1~>parcels.0/label#1', 'applied COMPLETED');
SELECT claims_and_answers('capture#1', 'applied COMPLETED');
SELECT payload_is('capture#1', '100');
SELECT expect(data, '{"amount": 100, "failed": [{"saga_id": "o1~>parcels.1", "index": 1, "reason": "insufficient_stock"}],
                      "succeeded": [{"saga_id": "o1~>parcels.0", "index": 0,
                                     "results": {"label": {"reply_to": "o1~>parcels.0/label#1"}}}]}', 'the step''s result')
FROM saga_data WHERE command = 'parcels' AND kind = 'result';
SELECT expect(array_agg(parent_step || ' ' || amount ORDER BY saga_id), '{"parcels 100","parcels 20"}', 'the view has the children')
FROM saga_instances WHERE parent_id = 'o1';
SELECT saga_erase('o1~>parcels.1') \gset
SELECT expect(count(*), 0::bigint, 'erasure takes the family whole') FROM saga_data;
SELECT expect(saga_purge('0', 1), 3, 'and so does a purge');
SELECT expect(count(*), 0::bigint, 'which leaves nothing') FROM (SELECT FROM saga.child UNION ALL SELECT FROM saga.fact) kept;
DELETE FROM stocked; DELETE FROM current_scenario;

SELECT scenario('no seller ships', cart());
SELECT authorizes(sellers());
SELECT declines('o1~>parcels.0/label#1', 'applied CANCELLED%');
SELECT state_is('COMPENSATING parcels_failed');

SELECT scenario('a cancel while one label is in doubt', cart());
SELECT restock('SKU-B', 1);
SELECT authorizes(sellers());
SELECT claims('o1~>parcels.0/label#1 o1~>parcels.1/label#1');
SELECT reports('o1~>parcels.1/label#1', 'retry', 'applied %');
SELECT cancels('deferred ACCEPTED');
SELECT state_is('CANCELLED cancelled', 'o1~>parcels.1');
SELECT claims('');
SELECT answers('o1~>parcels.0/label#1', 'applied COMPLETED');
SELECT cases_are('cancel_too_late:parcels');
SELECT claims_and_answers('capture#1', 'applied COMPLETED');
SELECT payload_is('capture#1', '100');

SELECT scenario('all are required, and one has shipped', cart('{"require": "all"}'));
SELECT restock('SKU-B', 1);
SELECT authorizes(sellers());
SELECT claims('o1~>parcels.0/label#1 o1~>parcels.1/label#1');
SELECT answers('o1~>parcels.0/label#1', 'applied COMPLETED');
SELECT reports('o1~>parcels.1/label#1', 'rejected', 'applied CANCELLED%');
SELECT state_is('NEEDS_REVIEW parcels_failed');
SELECT cases_are('step_failed:parcels');
SELECT cancels('too_late %');
SELECT resolves('parcels', 'retry', 'applied ACCEPTED');
SELECT claims_and_answers('o1~>parcels.1-2/label#1', 'applied COMPLETED');
SELECT claims_and_answers('capture#1', 'applied COMPLETED');
SELECT payload_is('capture#1', '120');

SELECT scenario('the first failure cancels the others', cart('{"require": "all"}'));
SELECT authorizes(sellers());
SELECT state_is('CANCELLED cancelled', 'o1~>parcels.0');
SELECT state_is('COMPENSATING parcels_failed');
SELECT stock_is('1/0/0');

SELECT scenario('the parent''s deadline stops its children', cart() || '{"deadline": "1 hour"}');
SELECT authorizes(sellers());
SET saga.time_shift = '61 minutes';
SELECT claims('');
SELECT time_passes('1 second');
SELECT state_is('COMPENSATING deadline');
SELECT state_is('CANCELLED cancelled', 'o1~>parcels.0');

SELECT scenario('so does its conflict', cart());
SELECT authorizes(sellers());
SELECT provider_reverses('auth#1');
SELECT notifies('auth', 'reversed', 'conflict NEEDS_REVIEW%');
SELECT claims('');
SELECT resolves('auth', 'accept', 'applied ACCEPTED');
SELECT claims_and_answers('o1~>parcels.0/label#1', 'applied COMPLETED');

SELECT scenario('an amendment is passed on', cart());
SELECT restock('SKU-B', 1);
SELECT authorizes(sellers());
SELECT amends('{"to": "Busan"}', 'applied %');
SELECT amends('{"to": "x"}', 'refused % through its parent.', 'o1~>parcels.0');
SELECT amends(jsonb_set(sellers(), '{sellers,1,items,0,quantity}', '2'), 'refused % Child "o1~>parcels.1": Step "stock" lacks%');
SELECT amends(sellers() #- '{sellers,1}', 'too_late % Step "parcels" %number%');
SELECT claims('o1~>parcels.0/label#1 o1~>parcels.1/label#1');
SELECT payload_is('o1~>parcels.1/label#1', '{"to": "Busan"}');
SELECT reports('o1~>parcels.0/label#1', 'retry', 'applied %');
SELECT amends('{"to": "Daegu"}', 'too_late % Child "o1~>parcels.1": Step "label"%');
SELECT answers('o1~>parcels.1/label#1', 'applied COMPLETED');
SELECT time_passes('3 minutes');
SELECT claims('o1~>parcels.0/label#2');
SELECT payload_is('o1~>parcels.0/label#2', '{"to": "Busan"}');
SELECT answers('o1~>parcels.0/label#2', 'applied COMPLETED');

SELECT scenario('children stand by until the pivot', trip());
SELECT books_both_rooms();
SELECT cancels('too_late AWAITING_PARENT', id => 'o1~>rooms.0');
SELECT claims_and_answers('ticket#1', 'applied COMPLETED');
SELECT state_is('COMPLETED', 'o1~>rooms.0');
SELECT state_is('COMPLETED', 'o1~>rooms.1');

SELECT scenario('and are undone before the parent''s earlier steps', trip());
SELECT books_both_rooms();
SELECT declines('ticket#1', 'applied COMPENSATING ticket_rejected');
SELECT claims('o1~>rooms.0/book.undo#1 o1~>rooms.1/book.undo#1');
SELECT answers('o1~>rooms.0/book.undo#1', 'applied CANCELLED%');
SELECT claims('');
SELECT answers('o1~>rooms.1/book.undo#1', 'applied CANCELLED%');
SELECT claims_and_answers('auth.undo#1', 'applied CANCELLED ticket_rejected');

SELECT scenario('a conflict in a child that stands by', trip());
SELECT books_both_rooms();
SELECT provider_reverses('o1~>rooms.0/book#1');
SELECT reports('o1~>rooms.0/book#1', 'reversed', 'conflict NEEDS_REVIEW%');
SELECT claims('');
SELECT saga_resolve('o1~>rooms.0', 'book', 'accept', 'booked by phone') \gset
SELECT state_is('AWAITING_PARENT', 'o1~>rooms.0');
SELECT claims_and_answers('ticket#1', 'applied COMPLETED');

SELECT scenario('an empty list', trip());
SELECT authorizes('{"rooms": []}');
SELECT claims_and_answers('ticket#1', 'applied COMPLETED');
SELECT scenario('is not enough for any', trip('{"require": "any"}'));
SELECT authorizes('{"rooms": []}');
SELECT state_is('COMPENSATING rooms_failed');

SELECT scenario('an optional step', trip('{"optional": true}'));
SELECT authorizes('{"rooms": [1]}');
SELECT declines('o1~>rooms.0/book#1', 'applied CANCELLED%');
SELECT claims_and_answers('ticket#1', 'applied COMPLETED');

CREATE FUNCTION two_carriers() RETURNS jsonb
RETURN steps(booking('auth', '{"args": {}}'), '{"name": "ship", "saga": ["ups", "dhl"], "pivot": true}');
SELECT scenario('a second carrier', two_carriers());
SELECT authorizes('{"to": "Seoul"}');
SELECT declines('o1~>ship/ups#1', 'applied CANCELLED%');
SELECT claims_and_answers('o1~>ship-2/dhl#1', 'applied COMPLETED');
SELECT state_is('COMPLETED');
SELECT payload_is('o1~>ship-2/dhl#1', '{"to": "Seoul"}');

SELECT scenario('but not after a cancel', two_carriers());
SELECT authorizes('{}');
SELECT cancels('applied CANCELLED cancelled', id => 'o1~>ship');
SELECT state_is('COMPENSATING ship_failed');

SELECT scenario('the first carrier ships after all', two_carriers());
SELECT authorizes('{}');
SELECT claims_and_reports('o1~>ship/ups#1', 'rejected', 'applied CANCELLED%');
SELECT provider_receives('o1~>ship/ups#1');
SELECT reports('o1~>ship/ups#1', 'succeeded', 'applied NEEDS_REVIEW%');
SELECT cases_are('conflict:ship');
SELECT claims('');
SELECT saga_resolve('o1~>ship', 'ups', 'succeeded', 'it has left') \gset
SELECT resolves('ship', 'succeeded', 'applied COMPLETED');
SELECT state_is('CANCELLED cancelled', 'o1~>ship-2');

SELECT scenario('or does so while the parent turns back', two_carriers());
SELECT authorizes('{}');
SELECT claims_and_reports('o1~>ship/ups#1', 'rejected', 'applied %');
SELECT provider_receives('o1~>ship/ups#1');
SELECT declines('o1~>ship-2/dhl#1', 'applied %');
SELECT reports('o1~>ship/ups#1', 'succeeded', 'applied NEEDS_REVIEW%');
SELECT state_is('NEEDS_REVIEW%');
SELECT claims('');

SELECT scenario('a child is migrated', cart());
SELECT authorizes(sellers());
SELECT saga_define('parcel', steps('{"name": "stock", "hold": "$.input.items"}', '{"name": "sold", "confirm": "stock"}', booking('label'))) \gset
SELECT expect(disposition, 'refused', 'but keeps its pivot') FROM saga_migrate('o1~>parcels.0', :saga_define, 'why');
SELECT * FROM end_scenario();

-- Definitions, ids and limits.
SELECT saga_define('pinned', trip()) AS first \gset
SELECT is(saga_define('pinned', trip()), :first, 'the same JSON and children are the same version');
SELECT saga_define('room', steps(booking('book2'))) \gset
SELECT is(saga_define('pinned', trip()), :first + 1, 'a newer child makes a new one');

SELECT saga_define('level1', steps('{"name": "down", "saga": "room"}')), saga_define('level2', steps('{"name": "down", "saga": "level1"}')),
       saga_define('level3', steps('{"name": "down", "saga": "level2"}')) \gset
SELECT throws_like(format('SELECT saga_define(''bad'', %L)', steps(step::jsonb)), 'invalid saga definition: step "s", key %' || why, why)
FROM (VALUES ('{"name": "s", "saga": "none"}', 'does not exist'), ('{"name": "s", "saga": "ups"}', 'has a pivot%'),
             ('{"name": "s", "saga": []}', 'lists 0%'), ('{"name": "s", "saga": "level3"}', '3 deep'),
             ('{"name": "s", "saga": "room", "args": "$.item"}', 'must begin with%'),
             ('{"name": "s", "saga": "room", "undo": "x"}', 'unknown key')) bad (step, why);
SELECT throws_like(format('SELECT saga_start(''pinned'', ''x'', %L)', jsonb_build_object('rooms', rooms)), '%step "rooms"%' || why, why)
FROM (VALUES ('{}'::jsonb, 'must give a list%'), ((SELECT jsonb_agg(n) FROM generate_series(0, 1000) n), 'limit is 1000')) bad (rooms, why);
SELECT throws_like($$SELECT saga_start('room', 'a~>b')$$, '%must not contain%', 'no user takes a child''s id');

SELECT count(saga_start('level3', repeat('가', 66) || n)) FROM generate_series(1, 2) n \gset
SELECT count(saga_advance(saga_id, command, 'succeeded', NULL, attempt)) FROM saga_claim('{bookings}', 100) WHERE saga_id LIKE '가%' \gset
SELECT is(count(*), 8::bigint, 'the longest ids have children, three deep')
FROM saga_instances WHERE saga_id LIKE '가%' AND status = 'COMPLETED' AND octet_length(saga_id) <= 200;

SELECT * FROM finish();
