-- The outbox and inbox for events, in one session.
\ir include/business.sql

CREATE TABLE taken (id bigint, name text);
CREATE FUNCTION take(topics text[], max_count int = 100) RETURNS text LANGUAGE sql AS $$
    WITH claimed AS (INSERT INTO taken SELECT id, payload #>> '{}' FROM saga_claim_events(topics, max_count)
                     RETURNING name)
    SELECT coalesce(string_agg(name, ' '), '') FROM claimed
$$;
CREATE FUNCTION ack(VARIADIC names text[]) RETURNS int
RETURN saga_ack_events(ARRAY(SELECT id FROM taken WHERE name = ANY (names)));

SELECT saga_emit(topic, left(name, 1), to_jsonb(name))
FROM (VALUES ('t', 'a1'), ('u', 'x1'), ('t', 'b1'), ('t', 'a2'), ('t', 'c1'), ('t', 'a3')) AS e (topic, name);
DO $$ BEGIN PERFORM saga_emit('t', 'a', '"gone"'); RAISE division_by_zero;
      EXCEPTION WHEN division_by_zero THEN END $$;

SELECT is(take('{t}', 0), '', 'a claim of none');
SELECT is(take('{}'), '', 'a claim of no topic');
SELECT is(take('{t, u, t}', 3), 'a1 x1 b1', 'the oldest events come first, across topics');
SELECT is(take('{t}'), 'c1', 'a key is held back while one of its events is out');
SELECT is(ack('a1', 'x1', 'c1'), 3, 'an acknowledgement counts its events');
SELECT is(ack('a1'), 0, 'and may be repeated');
SELECT is(take('{t}'), 'a2 a3', 'then the key goes on, without what was rolled back');
SET saga.time_shift = '31 seconds';
SELECT is(take('{t, u}'), 'b1 a2 a3', 'what was not acknowledged comes again');
SELECT is(ack('b1', 'a2', 'a3'), 3, 'until it is');
SET saga.time_shift = '1 day';
SELECT is(take('{t, u}'), '', 'and then never');

SELECT saga_emit('주문', 'k"''', '{"n": 1}', '{"traceparent": "00-1"}');
SELECT results_eq($$SELECT topic, key, payload, headers FROM saga_claim_events('{주문}')$$,
                  $$VALUES ('주문', 'k"''', '{"n": 1}'::jsonb, '{"traceparent": "00-1"}'::jsonb)$$,
                  'an event comes out as it went in');

CREATE TABLE big AS SELECT to_jsonb(string_agg(md5(n::text), '')) AS payload FROM generate_series(1, 10000) n;
SELECT saga_emit('big', 'k', payload) FROM big;
SELECT is((SELECT payload FROM saga_claim_events('{big}') WHERE saga_ack_events(ARRAY[id]) = 1), payload,
          'a large event can be read in the statement that acknowledges it') FROM big;

SELECT count(saga_emit('many', n::text, '1')) FROM generate_series(1, 20000) n;
SELECT is(count(*), 10000::bigint, 'a transaction may emit to more keys than there are locks')
FROM saga_claim_events('{many}', 10000);

SELECT is(ARRAY[saga_receive('mail', 'e1'), saga_receive('points', 'e1'),
                saga_receive('mail', 'e1'), saga_receive('points', 'e1'), saga_receive('mail', 'e2')],
          '{t, t, f, f, t}', 'F10: each consumer applies each event once');
DO $$ BEGIN PERFORM saga_receive('mail', 'e3'); RAISE division_by_zero;
      EXCEPTION WHEN division_by_zero THEN END $$;
SELECT ok(saga_receive('mail', 'e3'), 'an event whose handling failed is new again');

SELECT saga_define('told', '{"publish": "states", "steps": [
    {"name": "payment", "queue": "payments", "undo": "refund", "state": "PAID"},
    {"name": "shipping", "queue": "shipping", "pivot": true}]}');
SELECT saga_start('told', 't1');
SELECT complete('t1');
SELECT complete('t1');
SELECT results_eq($$SELECT key, payload ->> 'saga_id', payload ->> 'state', (payload -> 'version')::int
                    FROM saga_claim_events('{states}')$$,
                  $$VALUES ('t1', 't1', 'ACCEPTED', 1), ('t1', 't1', 'PAID', 2), ('t1', 't1', 'COMPLETED', 3)$$,
                  '"publish" emits each state once, with the id and the version');

SELECT throws_ok('SELECT ' || call, code, NULL, call)
FROM (VALUES ($$saga_emit(NULL, 'k', '1')$$, '22004'), ($$saga_emit('t', NULL, '1')$$, '22004'),
             ($$saga_emit('t', 'k', NULL)$$, '22004'), ($$saga_emit('t', 'k', '1', '[]')$$, '22023'),
             ($$saga_emit('t', 'k', to_jsonb(repeat('x', 1100000)))$$, '54000'),
             ($$saga_claim_events(NULL)$$, '22004'), ($$saga_claim_events('{t}', 10001)$$, '54000'),
             ($$saga_ack_events(NULL)$$, '22004'), ($$saga_ack_events('{1, NULL}')$$, '22004'),
             ($$saga_receive(NULL, 'e')$$, '22004'), ($$saga_receive('c', NULL)$$, '22004')) AS cases (call, code);

SELECT * FROM finish();
