-- Who reconciles a queue when, and what saga_health says of that.
SELECT * FROM no_plan();

CREATE FUNCTION wait_for(duration interval) RETURNS void LANGUAGE sql
AS $$ SELECT set_config('saga.time_shift', (current_setting('saga.time_shift')::interval + duration)::text, false) $$;
CREATE FUNCTION complaint() RETURNS text LANGUAGE sql
AS $$ SELECT coalesce(min(substring(detail FROM '^[^"]*"\w+" \w+ \w+ \w+')), '') FROM saga_health WHERE check_name = 'reconciled' AND NOT ok $$;

SELECT run AS first FROM saga_reconcile_claim('stripe', '1 hour') WHERE progress IS NULL \gset
SELECT is_empty($$SELECT saga_reconcile_claim('stripe', '1 hour')$$, 'a second worker gets no run');
SELECT wait_for('4 minutes');
SELECT ok(saga_reconcile_save('stripe', :first, '{"page": 2}'), 'the first saves its place');
SELECT wait_for('4 minutes');
SELECT is_empty($$SELECT saga_reconcile_claim('stripe', '1 hour')$$, 'which renews its lease');
SELECT wait_for('2 minutes');
SELECT run AS second, progress FROM saga_reconcile_claim('stripe', '1 hour') \gset
SELECT is(:'progress'::jsonb, '{"page": 2}', 'once that is over, another goes on from there');
SELECT ok(NOT saga_reconcile_save('stripe', :first, '{"page": 3}', true), 'and the first is told to stop');

SELECT wait_for('2 hours');
SELECT saga_reconcile('stripe', '[]', saga.now());
SELECT is(complaint(), 'No reconciliation of queue "stripe" has finished yet', 'pages of a run that never ends do not count');
SELECT ok(saga_reconcile_save('stripe', :second, '{"until": 1}', finished => true), 'it ends');
SELECT is(complaint(), '', 'which does');
SELECT wait_for('59 minutes');
SELECT is_empty($$SELECT saga_reconcile_claim('stripe', '1 hour')$$, 'nobody repeats it within the hour');
SELECT wait_for('2 minutes');
SELECT ok(saga_reconcile_save('stripe', run, progress, lease => '0') AND progress = '{"until": 1}', 'the next run starts from it')
FROM saga_reconcile_claim('stripe', '1 hour');
SELECT isnt_empty($$SELECT saga_reconcile_claim('stripe', '1 hour')$$, 'a run that was given back is free at once');
SELECT is(complaint(), '', 'one late run is no cause for alarm');
SELECT wait_for('65 minutes');
SELECT is(complaint(), 'Queue "stripe" was last reconciled', 'two are');
SELECT saga_reconcile_every('stripe', NULL);
SELECT is(complaint(), '', 'unless the queue is no longer to be reconciled');

SELECT saga_reconcile('shard', '[{"effect_id": "e", "stands": true, "elsewhere": true}]', saga.now());
SELECT saga.now() AS statement \gset
SELECT saga_reconcile('bank', '[]', :'statement');
SELECT wait_for('47 hours');
SELECT is(complaint(), '', 'statements are expected daily');
SELECT wait_for('2 hours');
SELECT saga_reconcile('bank', '[]', :'statement');
SELECT is(complaint(), 'Queue "bank" was last reconciled', 'an old one does not count again');
SELECT saga_reconcile_every('bank', '7 days');
SELECT is(complaint(), '', 'they can be weekly, and a database that only helps another is not watched');

SELECT matches(saga_installation(), '^[0-9a-f]{32}$', 'the installation has an id');

SELECT * FROM finish();
