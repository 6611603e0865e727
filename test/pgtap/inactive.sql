-- What an inactive database does and leaves undone, and what saga_activate gives back.
\ir include/harness.sql
SELECT * FROM no_plan();

CREATE FUNCTION one_unit() RETURNS jsonb LANGUAGE sql RETURN '[{"sku": "SKU-A", "quantity": 1}]'::jsonb;

CREATE FUNCTION hours_until(due timestamptz) RETURNS int LANGUAGE sql
RETURN round(extract(epoch FROM due - shifted_now()) / 3600);

CREATE FUNCTION hold_lasts(id text, hours int) RETURNS text LANGUAGE sql AS $$
    SELECT expect(status || ' ' || hours_until(expires_at), 'held ' || hours, format('%s is held for %s hours', id, hours))
    FROM saga_holds WHERE id IN (hold_id, saga_id)
$$;

CREATE FUNCTION health() RETURNS text LANGUAGE sql
RETURN (SELECT ok || ' ' || detail FROM saga_health WHERE check_name = 'active');

SELECT scenario('the two calls');
SELECT expect(saga_activate('nothing to do'), false, 'a new database is active');
SELECT expect(health(), 'true The database is active.', 'health agrees');
SELECT refuses('SELECT saga_deactivate(NULL)', '22004', 'a note is needed');
SELECT refuses($$SELECT saga_activate(' ')$$, '22023', 'and must say something');
SELECT expect(saga_deactivate('a disk snapshot'), true, 'saga_deactivate changes it');
SELECT expect(saga_deactivate('again'), false, 'once');
SELECT expect(saga_is_active(), false, 'saga_is_active says so');
SELECT expect_true(health() LIKE 'false %postgres called saga_deactivate%Reconcile%saga_activate%', 'health says who, and what to do');
DO $$ BEGIN PERFORM saga_activate('too early'); ASSERT saga_is_active(); RAISE SQLSTATE 'U0001'; EXCEPTION WHEN SQLSTATE 'U0001' THEN END $$;
SELECT expect(saga_is_active(), false, 'an activation that is rolled back does not count');
SELECT expect(saga_activate('reconciled'), true, 'saga_activate changes it back');
SELECT expect(saga_is_active(), true, 'and it is active');

SELECT scenario('nothing is handed out, swept or purged');
SELECT restock('SKU-A', 1);
SELECT starts('applied INVENTORY_HELD', 'o2');
SELECT cancels('applied CANCELLED cancelled', id => 'o2');
SELECT starts('applied INVENTORY_HELD');
SELECT FROM saga_emit('news', 'key', '1'), saga_sweep();
SELECT FROM saga_deactivate('a disk snapshot');
SELECT claims('');
SELECT expect(saga_wait('{payments}', '1 ms'), false, 'a worker is not woken in vain');
SELECT expect(count(*), 0, 'no event is handed out') FROM saga_claim_events('{news}');
SELECT time_passes('40 hours');
CALL saga_sweep_loop('0');
SELECT state_is('INVENTORY_HELD');
SELECT stock_is('1/1/0');
SELECT expect(saga_purge('0'), 0, 'nothing is purged');
SELECT FROM saga_activate('reconciled');
SELECT expect(hours_until(deadline), 30, 'the deadline is as far away as it was') FROM saga_instances WHERE saga_id = 'o1';
SELECT hold_lasts('o1', 10);
SELECT expect(array_agg(saga_id || ' ' || (data #>> '{}')), '{o1 reconciled}', 'the history of the unfinished saga has the note')
FROM saga_history JOIN saga_data USING (saga_id, version) WHERE event = 'activated';
SELECT time_passes('1 second');
SELECT state_is('PAYMENT_UNKNOWN');
SELECT expect(count(*), 1, 'the event is handed out') FROM saga_claim_events('{news}');
SELECT expect(array_agg(name ~ '^payment#\d{4,}\?$'), '{t}', 'the payment is looked up, under an attempt that nobody has had')
FROM claim_all() name;
SELECT expect(array[executions, lookups], '{0,1}', 'which counts as one') FROM saga_steps WHERE saga_id = 'o1' AND step = 'payment';
SELECT expect(saga_purge('0'), 1, 'and the old saga is purged');

SELECT scenario('a report is taken, and the clock turns nothing back');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT FROM saga_deactivate('a disk snapshot');
SELECT time_passes('40 hours');
SELECT starts('applied CANCELLED insufficient_stock', 'o2');
SELECT answers('payment#1', 'applied SHIPPING_UNKNOWN');
SELECT stock_is('0/0/1');
SELECT FROM saga_activate('reconciled');
SELECT expect(hours_until(deadline), 30, 'the report did not hide how much time was lost') FROM saga_instances WHERE saga_id = 'o1';

SELECT scenario('each gets back only the time that it lost');
SELECT restock('SKU-A', 4);
SELECT FROM saga_hold('lapsed', one_unit(), '1 hour');
SELECT FROM saga_hold('early', one_unit(), '5 hours');
SELECT time_passes_unswept('2 hours');
SELECT starts('applied INVENTORY_HELD');
SELECT FROM saga_deactivate('a disk snapshot');
SELECT time_passes('20 hours');
SELECT starts('applied INVENTORY_HELD', 'o2');
SELECT FROM saga_hold('late', one_unit(), '5 hours');
SELECT expect(outcome, 'insufficient_stock', 'a buyer cannot expire a hold') FROM saga_hold('greedy', one_unit());
SELECT time_passes('20 hours');
SELECT FROM saga_activate('reconciled');
SELECT hold_lasts('o1', 10);
SELECT hold_lasts('o2', 10);
SELECT hold_lasts('early', 3);
SELECT hold_lasts('late', 5);
SELECT expect(array_agg(hours_until(deadline)), '{30,30}', 'the deadlines') FROM saga_instances;
SELECT time_passes('1 second');
SELECT expect(status, 'expired', 'a hold that had lapsed before stays lapsed') FROM saga_holds WHERE hold_id = 'lapsed';
SELECT FROM saga_hold_release('early') early, saga_hold_release('late') late;

SELECT scenario('a hold past its time can still be confirmed');
SELECT generation FROM saga_hold('h', one_unit(), '1 hour') \gset
SELECT FROM saga_deactivate('a disk snapshot');
SELECT time_passes('2 hours');
SELECT expect(saga_hold_confirm('h', :generation), 'confirmed', 'by its generation');
SELECT FROM saga_hold_release('h'), saga_activate('reconciled');

-- The harness's promises cannot read such a saga, so it is left out of them.
SELECT end_scenario();
SELECT FROM saga_define('nap', '{"steps": [{"name": "nap", "wait": "1 hour"}]}');
SELECT FROM saga_start_many((SELECT jsonb_agg(jsonb_build_object('definition', 'nap', 'saga_id', 'n' || n))
                             FROM generate_series(1, 450) n));
SET session_replication_role = replica;
UPDATE saga.saga SET steps = '\xff' WHERE saga_id = 'n300';
RESET session_replication_role;
SET client_min_messages = error;
SELECT FROM saga_deactivate('a disk snapshot');
SELECT is(saga_activate('reconciled'), true, 'an unreadable saga does not stop the activation');
SELECT is(count(*), 449::bigint, 'the others are activated, on every page') FROM saga_history WHERE event = 'activated';
SELECT results_eq('SELECT saga_id COLLATE "default", kind COLLATE "default" FROM saga_cases', $$VALUES ('n300', 'error')$$, 'and it has a case');

SELECT finish();
