-- What the views say of parents that wait, children that stand by, and steps that await an amendment.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

CREATE FUNCTION overdue_is(expected text) RETURNS text
RETURN expect((SELECT coalesce(string_agg(saga_id || ':' || step, ' ' ORDER BY saga_id), '') FROM saga_overdue), expected, 'overdue: ' || expected);
CREATE FUNCTION alarms_are(expected text) RETURNS text
RETURN expect((SELECT coalesce(string_agg(check_name, ' ' ORDER BY check_name), '') FROM saga_health WHERE NOT ok), expected, 'alarms: ' || expected);
CREATE FUNCTION backlog_is(expected text) RETURNS text
RETURN expect((SELECT string_agg(concat_ws(' ', sagas, definition, state), ', ' ORDER BY definition, state) FROM saga_backlog), expected, expected);
CREATE FUNCTION effects_are(of_step text, expected text) RETURNS text
RETURN expect((SELECT format('%s executions, %s effects, %s rejections, %s undos, %s answered in %s min',
                             executions, effects, rejections, undos, answered, round(max_seconds / 300) * 5)
               FROM saga_effects WHERE step = of_step), expected, expected);

SELECT saga_define('room', steps(booking('book', '{"stale_after": "30 minutes", "timeout": "2 hours", "state": "BOOKED"}')) || '{"deadline": "3 hours"}') \gset
CREATE FUNCTION trip() RETURNS jsonb
RETURN steps('{"name": "rooms", "saga": "room", "each": "$.input.rooms", "stale_after": "50 minutes"}', '{"name": "approval", "wait": "20 hours"}');

SELECT scenario('a family', trip());
SELECT starts('applied %', input => '{"rooms": [1, 2]}');
SELECT claims('o1~>rooms.0/book#1 o1~>rooms.1/book#1');
SELECT answers('o1~>rooms.0/book#1', 'applied AWAITING_PARENT');
SELECT time_passes('20 minutes');
SELECT alarms_are('');
SELECT backlog_is('1 flow ACCEPTED, 1 room ACCEPTED, 1 room AWAITING_PARENT');
SELECT time_passes('20 minutes');
SELECT overdue_is('o1~>rooms.1:book');
SELECT time_passes('20 minutes');
SELECT overdue_is('o1:rooms o1~>rooms.1:book');
SELECT answers('o1~>rooms.1/book#1', 'applied AWAITING_PARENT');
SELECT time_passes('10 hours');
SELECT alarms_are('');
SELECT effects_are('rooms', '1 executions, 1 effects, 0 rejections, 0 undos, 1 answered in 60 min');
SELECT cancels('applied COMPENSATING%');
SELECT time_passes('1 hour');
SELECT overdue_is('o1:rooms o1~>rooms.0:book o1~>rooms.1:book');
SELECT alarms_are('overdue queues');
SELECT work_round() \gset
SELECT effects_are('rooms', '1 executions, 1 effects, 0 rejections, 1 undos, 1 answered in 60 min');

SELECT scenario('children that fail', trip());
SELECT starts('applied %', input => '{"rooms": [1]}');
SELECT declines('o1~>rooms.0/book#1', 'applied CANCELLED%');
SELECT effects_are('rooms', '1 executions, 0 effects, 1 rejections, 0 undos, 1 answered in 0 min');

SELECT scenario('children wait behind a paused queue', trip());
SELECT starts('applied %', input => (SELECT jsonb_build_object('rooms', jsonb_agg(n)) FROM generate_series(1, 3) n));
SELECT saga_pause('bookings') \gset
SELECT time_passes('10 minutes');
SELECT alarms_are('paused');
SELECT saga_resume('bookings') \gset
SELECT alarms_are('queues');
SELECT claims('o1~>rooms.0/book#1 o1~>rooms.1/book#1 o1~>rooms.2/book#1');

SELECT scenario('a declined card', changed('payment', '{"stale_after": "30 minutes"}', changing_order()));
SELECT starts('applied %');
SELECT declines('payment#1', 'applied PAYMENT_REJECTED');
SELECT time_passes('20 minutes');
SELECT alarms_are('');
SELECT backlog_is('1 flow PAYMENT_REJECTED');
SELECT effects_are('payment', '1 executions, 0 effects, 1 rejections, 0 undos, 1 answered in 0 min');
SELECT time_passes('20 minutes');
SELECT overdue_is('o1:payment');
SELECT amends('{"card": "second"}', 'applied %');
SELECT overdue_is('');
SELECT time_passes('5 minutes');
SELECT claims_and_answers('payment#2', 'applied %');
SELECT effects_are('payment', '2 executions, 1 effects, 1 rejections, 0 undos, 1 answered in 5 min');

SELECT scenario('a step that was passed over', steps(booking('extra', '{"optional": true, "stale_after": "1 minute"}'),
                                                     '{"name": "approval", "wait": "20 hours"}'));
SELECT starts('applied %');
SELECT declines('extra#1', 'applied %');
SELECT time_passes('20 minutes');
SELECT alarms_are('');

SELECT * FROM end_scenario();

CREATE FUNCTION note(command jsonb) RETURNS jsonb RETURN '{}'::jsonb;
SELECT saga_define('noted', steps('{"name": "note", "function": "public.note", "undo": null}')),
       saga_define('pins', steps('{"name": "down", "saga": "noted"}')), saga_define('noted', steps(booking('note'))) \gset
SELECT format('DROP FUNCTION saga.%I', role_marker) FROM saga.definition WHERE name = 'noted' AND version = 1 \gexec
SELECT alike(detail, 'Version 1 of "noted" has no role%', 'an old version that a parent pins still needs its role')
FROM saga_health WHERE check_name = 'roles';

SELECT * FROM finish();
