-- saga_migrate: a longer deadline, wait or ttl applies to a timer that is running, and a shorter one does not.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

CREATE FUNCTION timed(deadline text, ttl text, wait text) RETURNS jsonb LANGUAGE sql
RETURN steps(jsonb_build_object('name', 'inventory', 'hold', '$.input.items', 'ttl', ttl),
             jsonb_build_object('name', 'approval', 'wait', wait),
             '{"name": "allocation", "confirm": "inventory"}') || jsonb_build_object('deadline', deadline);

SELECT scenario('all three were too short', timed('3 hours', '2 hours', '1 hour'));
SELECT starts('applied %', input => order_input() || '{"by": "30 hours"}');
SELECT time_passes('50 minutes');
SELECT migrates(timed('$.input.by', '20 hours', '10 hours'), 'applied %');
SELECT expect(deadline - started_at, '30 hours', 'the deadline counts from the start') FROM saga_instances;
SELECT expect(round(extract(epoch FROM h.expires_at - i.started_at) / 60), 1200.0, 'and the ttl from the grant')
FROM saga_holds h, saga_instances i;
SELECT time_passes('9 hours 9 minutes');
SELECT state_is('ACCEPTED');
SELECT stock_is('0/1/0');
SELECT time_passes('2 minutes');
SELECT state_is('CANCELLED approval_timed_out');

SELECT scenario('shorter ones cancel nothing', timed('30 hours', '20 hours', '10 hours'));
SELECT starts('applied %');
SELECT time_passes('5 hours');
SELECT migrates(timed('3 hours', '2 hours', '1 hour'), 'applied ACCEPTED');
SELECT time_passes('4 hours');
SELECT notifies('approval', 'succeeded', 'applied COMPLETED');

SELECT scenario('a hold that has run out is not revived', timed('30 hours', '1 hour', '10 hours'));
SELECT starts('applied %');
SELECT time_passes_unswept('2 hours');
SELECT migrates(timed('30 hours', '20 hours', '10 hours'), 'applied CANCELLED hold_lost');
SELECT stock_is('1/0/0');

SELECT scenario('a command that is as it was keeps its age', steps(booking('a', '{"stale_after": "1 minute"}')));
SELECT starts('applied %');
SELECT time_passes('20 minutes');
SELECT starts('applied %', 'o2');
SELECT migrates(steps(booking('a', '{"stale_after": "1 minute"}'), booking('b')), 'applied %');
SELECT expect(array_agg(saga_id), '{o1}', 'it is still overdue') FROM saga_overdue;
SELECT expect_true(due_in('a') < '-19 minutes', 'and has its place in the queue');

SELECT * FROM end_scenarios();
