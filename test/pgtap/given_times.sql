-- Durations and instants from paths, and saga_extend.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

CREATE FUNCTION minutes_until(moment timestamptz) RETURNS int RETURN round(extract(epoch FROM moment - saga.now()) / 60);
CREATE FUNCTION sleeps(until jsonb) RETURNS text LANGUAGE sql
RETURN format($$SELECT saga_start('flow', gen_random_uuid()::text, %L)$$, jsonb_build_object('until', until));

SELECT scenario('a pre-order', steps('{"name": "release", "sleep": "$.input.until"}', booking('b', '{"args": {}}')));
SELECT starts('applied %', input => '{"until": "PT90M"}');
SELECT time_passes('1 hour');
SELECT amends('{"until": "2 hours"}', 'applied %');
SELECT time_passes('59 minutes');
SELECT claims('');
SELECT time_passes('2 minutes');
SELECT claims('b#1');
SELECT amends('{"until": "3 hours"}', 'too_late % Step "release" has ended%');
SELECT answers('b#1', 'applied COMPLETED');
SELECT refuses(sleeps(bad::jsonb), 'SG006', bad)
FROM unnest('{90, "\"90\"", "\"2030-01-01T10:00:00\"", "\"2030-01-01\"", "\"2030-02-30T10:00:00Z\"", "\"tomorrow\"", "\"10:30\"",
              "\"01/02/2030 10:00+09\"", "\"-1 hour\"", "\"infinity\"", "null", "{}"}'::text[]) bad;
SELECT throws_like(sleeps(to_jsonb(bad)), '%' || why, bad || ' ' || why)
FROM (VALUES ('2030-01-01T10:00:00', 'lacks its offset'), ('2030-01-01', 'after its date'),
             ('2030-01-01 10:00:00 +0900', 'with no space')) given (bad, why);

SELECT scenario('an instant that has passed', steps('{"name": "release", "sleep": "$.input.until"}', booking('b')));
SELECT starts('applied %', input => '{"until": "1999-12-31T23:59:59Z"}');
SELECT time_passes('1 second');
SELECT claims('b#1');
SELECT answers('b#1', 'applied %');

SELECT scenario('a deadline', steps(booking('a', '{"args": {}}')) || '{"deadline": "$.input.by"}');
SET timezone = 'Asia/Seoul'; SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard;
SELECT starts('applied %', 'o' || n, jsonb_build_object('by', given))
FROM unnest('{2099-02-01T10:00:00Z, 2099-02-01t19:00:00.000+09:00, "2099-02-01 05:00:00-05", 2099-02-01T10:00z}'::text[])
     WITH ORDINALITY g (given, n);
SELECT expect(array_agg(DISTINCT deadline), ARRAY['2099-02-01 10:00+00'::timestamptz], 'the session''s settings do not matter') FROM saga_instances;
RESET timezone; RESET datestyle; RESET intervalstyle;
SELECT amends('{"by": "30 minutes"}', 'applied %');
SELECT expect(minutes_until(deadline), 30, 'an amendment moves it') FROM saga_instances WHERE saga_id = 'o1';
SELECT time_passes('31 minutes');
SELECT state_is('CANCELLED deadline');
SELECT starts('applied CANCELLED deadline', 'past', '{"by": "2001-01-01T00:00:00Z"}');

SELECT scenario('a ttl', changed('inventory', '{"ttl": "$.input.ttl"}', changing_order()));
SELECT starts('applied %', input => order_input() || '{"ttl": "20 minutes"}');
SELECT time_passes('10 minutes');
SELECT amends('{"ttl": "1 hour"}', 'applied %');
SELECT expect(minutes_until(expires_at), 50, 'counts from the grant') FROM saga_holds;
SELECT time_passes('49 minutes');
SELECT state_is('INVENTORY_HELD');
SELECT time_passes('2 minutes');
SELECT state_is('CANCELLED hold_lost');

SELECT scenario('a time from a result', steps(booking('a'), '{"name": "w", "wait": "$.results.a.reply_to"}'));
SELECT starts('applied %');
SELECT claims_and_answers('a#1', 'applied NEEDS_REVIEW%');
SELECT cases_are('error:w');
SELECT resolves('a', 'succeeded', 'applied %', '{"reply_to": "5 minutes"}');
SELECT resolves('w', 'retry', 'applied ACCEPTED');
SELECT time_passes('6 minutes');
SELECT state_is('COMPENSATING w_timed_out');
SELECT refuses($$SELECT saga_define('bad', steps(booking('a')) || '{"deadline": "$.results.a.by"}')$$, 'SG005', 'no deadline reads a result');

SELECT scenario('a long job', steps(booking('a'), booking('b')) || '{"deadline": "1 hour"}');
SELECT starts('applied %');
SELECT claims('a#1');
SELECT expect(minutes_until(saga_extend('o1', 'a', 1, '10 minutes')), 10, 'its lease is extended');
SELECT expect(minutes_until(saga_extend('o1', 'a', 1, '1 minute')), 10, 'and never shortened');
SELECT expect(saga_extend('o1', 'a', 2, '1 minute'), NULL, 'only by its attempt');
SELECT expect(version_of(), 1::bigint, 'with no history');
SELECT expect(minutes_until(due_at), 10, 'saga_outbox shows it') FROM saga_outbox;
SELECT time_passes('9 minutes');
SELECT claims('');
SELECT expect(minutes_until(saga_extend('o1', 'a', 1, '2 hours')), 51, 'the deadline binds it');
SELECT answers('a#1', 'applied %');
SELECT expect(saga_extend('o1', 'a', 1, '1 minute'), NULL, 'a report ends it');
SELECT claims('b#1');
SET saga.time_shift = '12 minutes';
SELECT expect(saga_extend('o1', 'b', 1, '1 hour'), NULL, 'so does the clock, before any sweep');
SELECT refuses($$SELECT saga_extend('o1', 'c', 1, '1 hour')$$, 'SG003', 'no such command');
SELECT refuses($$SELECT saga_extend('o1', 'b', 1, '-1 hour')$$, '22023', 'no such lease');

SELECT * FROM end_scenarios();
