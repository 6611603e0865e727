-- saga_effects, saga_funnel and saga_completion: their times, their counts, and the days that they read.
\ir include/shop.sql
\ir include/shows.sql
SELECT * FROM no_plan();

SELECT shows($$SELECT step, started, reached, passed, cancelled FROM saga_funnel ORDER BY step_number$$,
             '{inventory 8 8 8 0, payment 8 8 3 1, allocation 8 3 3 0, shipping 8 3 1 1, receipt 8 1 1 0}', 'the funnel');
SELECT shows('SELECT started, completed, cancelled, unfinished FROM saga_completion', '{8 1 2 5}', 'and how the sagas ended');

\ir include/finished_sagas.sql

-- The queue and the provider, in hours so that the real clock cannot matter

CREATE PROCEDURE begin_call(id text) LANGUAGE sql AS $$
    SELECT saga_define(id, '{"deadline": "30 days", "steps": [{"name": "call", "queue": "slow", "lookup": "find", "undo": null,
        "args": {"card": "$.input.card"}, "timeout": "10 hours", "review_after": "10 days", "pending_for": "10 days",
        "on_reject": {"wait": "10 days"}}]}');
    SELECT saga_start(id, id, '{"card": 1}');
$$;

CREATE PROCEDURE attempt(waits int, takes int, outcome text) LANGUAGE plpgsql AS $$
DECLARE
    claimed saga_command;
BEGIN
    CALL shop.pass(waits * interval '1 hour');
    SELECT * INTO STRICT claimed FROM saga_claim('{slow}');
    CALL shop.pass(takes * interval '1 hour');
    IF outcome IS NULL THEN
        PERFORM saga_sweep();
    ELSE
        PERFORM saga_advance(claimed.saga_id, 'call', outcome, attempt => claimed.attempt);
    END IF;
END $$;

CREATE FUNCTION hours_are(id text, expected text) RETURNS text LANGUAGE sql
RETURN shows(format('SELECT round(avg_seconds / 3600) AS whole, round(avg_queue_seconds / 3600) AS queue,
                            round(p95_queue_seconds / 3600) AS p95_queue, round(avg_provider_seconds / 3600) AS provider,
                            round(p95_provider_seconds / 3600) AS p95_provider
                     FROM saga_effects WHERE definition = %L', id), ARRAY[expected], id);

CALL begin_call('once');
CALL attempt(3, 2, 'succeeded');
SELECT hours_are('once', '5 3 3 2 2');

CALL begin_call('retried');
CALL attempt(1, 2, 'retry');
SELECT hours_are('retried', '- - - - -');
CALL attempt(4, 1, 'unknown');
CALL attempt(2, 1, 'succeeded');
SELECT hours_are('retried', '11 7 7 4 4');

CALL begin_call('lease_expired');
CALL attempt(1, 11, NULL);
CALL attempt(2, 1, 'succeeded');
SELECT hours_are('lease_expired', '15 3 3 12 12');

CALL begin_call('pending');
CALL attempt(1, 1, 'pending');
CALL attempt(5, 1, 'pending');
CALL shop.pass('2 hours');
SELECT FROM saga_advance('pending', 'call', 'succeeded');
SELECT hours_are('pending', '10 1 1 9 9');

CALL shop.pass('20 hours');
SELECT FROM saga_advance('pending', 'call', 'reversed');
SELECT hours_are('pending', '10 1 1 9 9');
SELECT is(effects, 1::bigint, 'a payment that was taken back was made all the same') FROM saga_effects WHERE definition = 'pending';

CALL begin_call('second_card');
CALL attempt(7, 7, 'rejected');
CALL shop.pass('7 hours');
SELECT FROM saga_amend('second_card', '{"card": 2}');
CALL attempt(2, 1, 'succeeded');
SELECT hours_are('second_card', '3 2 2 1 1');
SELECT shows($$SELECT started, reached, passed FROM saga_funnel WHERE definition = 'second_card'$$, '{1 1 1}',
             'a second card is one order in the funnel');

SELECT FROM saga_define('exchanged', '{"deadline": "30 days", "steps": [
    {"name": "first", "queue": "chained", "undo": null, "timeout": "10 hours", "review_after": "10 days"},
    {"name": "second", "queue": "chained", "undo": null, "timeout": "10 hours", "review_after": "10 days"}]}');
SELECT FROM saga_start('exchanged', 'exchanged');
CALL shop.pass('3 hours');
SELECT FROM saga_exchange('{chained}', '{1}');
CALL shop.pass('1 hour');
SELECT FROM saga_exchange('{chained}', '{1}', 'w', '{exchanged}', '{first}', '{succeeded}', attempts => '{1}');
CALL shop.pass('2 hours');
SELECT FROM saga_exchange('{chained}', '{1}', 'w', '{exchanged}', '{second}', '{succeeded}', attempts => '{1}');
SELECT shows($$SELECT step, executions, round(avg_queue_seconds / 3600) AS queue, round(avg_provider_seconds / 3600) AS provider
               FROM saga_effects WHERE definition = 'exchanged' ORDER BY step$$,
             '{first 1 3 1, second 1 0 2}', 'a command that is leased as it is issued has not waited in the queue');

SELECT is_empty($$SELECT FROM saga_effects WHERE step = 'inventory' AND num_nonnulls(avg_queue_seconds, avg_provider_seconds) > 0$$,
                'a hold has no queue and no provider');

-- Steps that are not simply done in order

SELECT FROM saga_define('part', '{"labels": {"channel": "$.input.channel"}, "steps": [{"name": "book", "queue": "parts", "undo": "cancel"}]}');
SELECT FROM saga_define('odd', '{"labels": {"channel": "$.input.channel"}, "steps": [
    {"name": "check", "wait": "1 hour"},
    {"name": "wrap", "queue": "gifts", "undo": null, "when": "$.input.gift == true"},
    {"name": "both", "parallel": [{"name": "coupon", "queue": "coupons", "undo": null, "optional": true},
                                  {"name": "payment", "queue": "cards", "undo": "refund", "undo_always": true}]},
    {"name": "parts", "saga": "part"},
    {"name": "last", "wait": "1 hour"}]}');
DO $$
BEGIN
    PERFORM saga_start('odd', id, jsonb_build_object('gift', false, 'channel', channel))
    FROM (VALUES ('refused', 'app'), ('paying', 'web'), ('far', 'web')) orders (id, channel);
    PERFORM saga_advance('refused', 'check', 'rejected'), saga_advance('refused', 'payment.undo', 'succeeded');
    PERFORM saga_advance(id, 'check', 'succeeded'), saga_advance(id, 'coupon', 'rejected') FROM unnest('{paying,far}'::text[]) id;
    PERFORM saga_advance(saga_id, command, 'pending', attempt => attempt) FROM saga_claim('{cards}', 10);
    PERFORM saga_advance('far', 'payment', 'succeeded'), saga_advance('far~>parts', 'book', 'succeeded');
END $$;
CREATE VIEW funnel AS
SELECT labels ->> 'channel' AS channel, step, reached, passed, cancelled FROM saga_funnel WHERE definition = 'odd' ORDER BY 1, step_number;
SELECT shows($$SELECT * FROM funnel WHERE channel = 'web'$$,
             '{web check 2 2 0, web wrap 2 2 0, web both 2 1 0, web parts 1 1 0, web last 1 0 0}',
             'skipped and optional steps are passed, and a parallel step stands for its branches');
SELECT shows($$SELECT * FROM funnel WHERE reached > 0 AND channel = 'app'$$, '{app check 1 0 1}', 'a step that was only undone was not reached');
SELECT shows($$SELECT sagas, undos FROM saga_effects WHERE definition = 'odd' AND step = 'payment'$$, '{2 1}', 'nor in saga_effects');
SELECT shows($$SELECT is_child, reached, passed FROM saga_funnel WHERE definition = 'part'$$, '{true 1 1}', 'a child that stands by has passed');
SELECT shows($$SELECT sum(started) FROM saga_completion WHERE labels @> '{"channel": "web"}' AND NOT is_child$$, '{2}', 'a family is one order');
SELECT FROM saga_erase('refused');
SELECT shows($$SELECT * FROM funnel WHERE reached > 0 AND channel IS DISTINCT FROM 'web'$$, '{- check 1 0 1}', 'an erased saga counts, without labels');

SELECT FROM saga_define('odd', '{"steps": [{"name": "first", "wait": "1 hour"}, {"name": "check", "wait": "1 hour"}]}');
SELECT shows($$SELECT DISTINCT step_number FROM saga_funnel WHERE step = 'check'$$, '{2}', 'steps are sorted as in their latest version');

SELECT FROM saga_define('veto', '{"steps": [{"name": "check", "wait": "1 minute", "on_timeout": "continue"},
    {"name": "payment", "queue": "vetoed", "undo": "refund"}, {"name": "packed", "wait": "1 hour"}]}');
SELECT FROM saga_start('veto', 'veto');
CALL shop.pass('2 minutes');
SELECT FROM saga_sweep();
SELECT FROM saga_claim('{vetoed}') c, saga_advance(c.saga_id, c.command, 'pending', attempt => c.attempt);
SELECT FROM saga_advance('veto', 'check', 'rejected');
SELECT shows($$SELECT step, reached, passed FROM saga_funnel WHERE definition = 'veto' ORDER BY step_number$$,
             '{check 1 1, payment 1 0, packed 0 0}', 'a step that fails afterwards does not take back how far the saga came');

-- Days. These zones skip or repeat the hour on either side of midnight, or are the furthest from UTC.

SELECT FROM saga_define('nap', '{"steps": [{"name": "nap", "wait": "1 hour"}]}');
DO $$
DECLARE
    moment timestamptz;
BEGIN
    FOR moment IN
        SELECT day::timestamp AT TIME ZONE 'UTC' + n * interval '30 minutes'
        FROM unnest('{2018-02-18,2018-11-04,2025-03-30}'::date[]) day, generate_series(0, 24) n
    LOOP
        PERFORM set_config('saga.time_shift', make_interval(secs => extract(epoch FROM moment - clock_timestamp()) + 300)::text, false);
        PERFORM saga_start('nap', 'nap-' || moment);
    END LOOP;
END $$;

-- The last of a batch that started just before midnight.
SET session_replication_role = replica;
UPDATE saga.saga SET started_at = date_trunc('day', started_at, 'UTC') - interval '1 microsecond',
                     ordinal = 1e6 * extract(epoch FROM date_trunc('day', started_at, 'UTC') - '2000-01-01 UTC') + 9999
WHERE saga_id = 'once';
UPDATE saga.history h SET ordinal = s.ordinal FROM saga.saga s WHERE s.saga_id = 'once' AND h.saga_id = 'once';
RESET session_replication_role;

CREATE FUNCTION days_agree(zone text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('timezone', zone, true);
    RETURN bag_eq('SELECT day, sum(started) FROM saga_completion GROUP BY day',
                  'SELECT started_at::date, count(*)::numeric FROM saga_instances GROUP BY 1', 'each saga is under its day in ' || zone);
END $$;
SELECT days_agree(zone)
FROM unnest('{UTC,America/Havana,America/Sao_Paulo,America/Nuuk,Pacific/Kiritimati,Etc/GMT+12,Asia/Kathmandu}'::text[]) zone;

CALL shop.copy_finished(20000);
CREATE FUNCTION reads_few_days(statistics text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT cmp_ok(reads(format('SELECT * FROM %s WHERE %s', name, filter)), '<', 2000::numeric,
                  format('%s WHERE %s reads no other day, %s', name, filter, statistics))
    FROM unnest('{saga_effects,saga_funnel,saga_completion}'::text[]) name,
         unnest(ARRAY['day >= current_date', $f$day = '2018-11-04'$f$, $f$date_trunc('month', day) = '2025-03-01' AND definition = 'nap'$f$]) filter
$$;
SELECT reads_few_days('without statistics');
VACUUM ANALYZE;
SELECT reads_few_days('with statistics');
SELECT cmp_ok(reads('SELECT * FROM saga_completion WHERE day = current_date - 1'), '>', 20000::numeric, 'the day of the copies does show');

SELECT * FROM finish();
