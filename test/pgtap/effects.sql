-- saga_effect_begin and saga_effect_end, one delivery at a time.
SELECT * FROM no_plan();

CREATE FUNCTION command(effect text, patch jsonb = '{}') RETURNS jsonb
RETURN jsonb_build_object('saga_id', 's', 'effect_id', effect, 'idempotency_key', effect || '-key',
                          'mode', 'execute', 'undo', false, 'attempt', 1,
                          'expires_at', now() + interval '1 hour') || patch;
CREATE FUNCTION undo(effect text, patch jsonb = '{}') RETURNS jsonb
RETURN command(effect, jsonb_build_object('undo', true, 'idempotency_key', effect || '-undo') || patch);

CREATE FUNCTION deliver(command jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN run THEN 'run' ELSE concat_ws(' ', outcome, coalesce(result ->> 'reason', result ->> 'id')) END
    FROM saga_effect_begin(command)
$$;

-- What a participant does with a command that it would answer so.
CREATE FUNCTION handle(command jsonb, outcome text, result jsonb = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    verdict text := deliver(command);
BEGIN
    IF verdict = 'run' THEN
        PERFORM saga_effect_end(command, outcome, result);
    END IF;
    RETURN verdict;
END $$;

SELECT is(handle(command('a'), 'succeeded', '{"id": "R1"}'), 'run', 'a new command runs');
SELECT is(deliver(command('a')), 'succeeded R1', 'its duplicate gets the stored answer');
SELECT is(deliver(command('a', '{"attempt": 2, "expires_at": "2000-01-01T00:00:00Z"}')), 'succeeded R1',
          'even when it has expired');
SELECT is(deliver(command('a', '{"attempt": 3, "mode": "lookup"}')), 'succeeded R1', 'so does a lookup');
SELECT is(deliver(undo('a', '{"mode": "lookup"}')), 'absent', 'a lookup of the undo finds none');
SELECT is(handle(undo('a', '{"attempt": 2}'), 'succeeded', '{"id": "U1"}'), 'run', 'the undo runs');
SELECT is(deliver(undo('a', '{"attempt": 3}')), 'succeeded U1', 'once');
SELECT is(deliver(undo('a', '{"attempt": 4, "mode": "lookup"}')), 'succeeded U1', 'and can be looked up');
SELECT is(deliver(command('a')), 'succeeded R1', 'a duplicate after the undo does not run');
SELECT lives_ok($$SELECT saga_effect_end(undo('a'), 'reversed')$$, 'a refund can bounce');
SELECT is(handle(undo('a', '{"attempt": 5, "idempotency_key": "a-undo2"}'), 'succeeded'), 'run',
          'and then runs again under a new key');

SELECT is(deliver(undo('b')), 'absent', 'an undo that comes first has nothing to undo');
SELECT is(deliver(undo('b', '{"attempt": 2}')), 'absent', 'and says so again');
SELECT is(deliver(undo('b', '{"attempt": 3, "idempotency_key": "b-undo2"}')), 'absent', 'under any key');
SELECT is(deliver(command('b')), 'rejected undo_came_first', 'the command that it overtook is refused');
SELECT is(deliver(command('b', '{"attempt": 2, "idempotency_key": "b-key2"}')), 'rejected undo_came_first',
          'under any key');

SELECT is(deliver(command('c', '{"attempt": 2, "mode": "lookup"}')), 'absent', 'a lookup never runs anything');
SELECT is(deliver(command('c')), 'retry superseded', 'the execution that it looked for cannot run afterwards');
SELECT is(handle(command('c', '{"attempt": 3}'), 'succeeded'), 'run', 'the next one can');

SELECT is(deliver(command('d', '{"expires_at": "2000-01-01T00:00:00Z"}')), 'retry expired',
          'an expired command does not run');
SELECT is(handle(command('d', '{"attempt": 2}'), 'retry'), 'run', 'its next attempt does');
SELECT is(deliver(command('d', '{"attempt": 3, "mode": "lookup"}')), 'absent', '"retry" leaves no trace');
SELECT is(handle(command('d', '{"attempt": 4}'), 'succeeded'), 'run', 'and is not replayed');
SELECT is(deliver(undo('d', '{"expires_at": "2000-01-01T00:00:00Z"}')), 'retry expired', 'an undo expires too');
SET saga.time_shift = '2 hours';
SELECT is(deliver(command('d2')), 'retry expired', 'by the engine''s clock');
RESET saga.time_shift;

SELECT is(handle(command('e'), 'rejected', '{"reason": "full"}'), 'run', 'a refusal');
SELECT is(deliver(command('e', '{"attempt": 2}')), 'rejected full', 'is final for its key');
SELECT is(deliver(command('e', '{"attempt": 3, "idempotency_key": "e2", "mode": "lookup"}')), 'absent',
          'a new key has no answer');
SELECT is(handle(command('e', '{"attempt": 4, "idempotency_key": "e2"}'), 'succeeded'), 'run', 'and runs');
SELECT is(deliver(command('e', '{"attempt": 2}')), 'retry superseded', 'after which the old key does not');
SELECT is(handle(command('f'), 'rejected'), 'run', 'what was refused');
SELECT is(deliver(undo('f')), 'absent', 'needs no undo');

SELECT is(handle(command('g'), 'pending'), 'run', 'a pending effect');
SELECT is(deliver(command('g', '{"attempt": 2}')), 'pending', 'is not started again');
SELECT saga_effect_end(command('g'), 'succeeded', '{"id": "G"}');
SELECT is(deliver(command('g', '{"attempt": 3, "mode": "lookup"}')), 'succeeded G', 'and can be settled later');
SELECT lives_ok($$SELECT saga_effect_end(command('g'), 'succeeded')$$, 'twice');
SELECT throws_ok($$SELECT saga_effect_end(command('g'), 'rejected')$$, '55000', NULL, 'but not both ways');
SELECT is(handle(command('h'), 'pending'), 'run', 'another');
SELECT is(handle(undo('h'), 'succeeded'), 'run', 'has something to undo');
SELECT saga_effect_end(command('h'), 'succeeded');
SELECT is(deliver(command('h', '{"attempt": 2, "idempotency_key": "h2"}')), 'rejected undo_came_first',
          'if it succeeds after all, the undo still bars it');
SELECT is(handle(undo('h', '{"attempt": 2}'), 'succeeded', '{"id": "U2"}'), 'run',
          'and runs again, as its first run came too early');
SELECT saga_effect_end(command('h'), 'succeeded');
SELECT is(deliver(undo('h', '{"attempt": 3}')), 'succeeded U2', 'but only once');

SELECT is(handle(command('i'), 'unknown'), 'run', 'a participant in doubt');
SELECT is(handle(command('i', '{"attempt": 2}'), 'retry'), 'run', 'may try again');
SELECT is(deliver(command('i', '{"attempt": 3, "mode": "lookup"}')), 'unknown', 'and a retry ends no doubt');
SELECT is(handle(undo('i'), 'absent'), 'run', 'its undo runs');
SELECT is(deliver(command('i', '{"attempt": 4}')), 'unknown', 'and bars further attempts');

SELECT is(deliver(command('j')), 'run', 'a command that is committed without an end');
SELECT is(deliver(command('j', '{"attempt": 2}')), 'unknown not_ended', 'never runs again');
SELECT is(deliver(command('j', '{"attempt": 3, "mode": "lookup"}')), 'unknown not_ended', 'is not called absent');
SELECT is(deliver(undo('j')), 'retry not_ended', 'and makes its undo wait');
SELECT saga_effect_end(command('j'), 'succeeded');
SELECT is(deliver(undo('j', '{"attempt": 2}')), 'run', 'until it ends');

DO $$ BEGIN PERFORM handle(command('k'), 'succeeded'); RAISE division_by_zero;
      EXCEPTION WHEN division_by_zero THEN END $$;
SELECT is(deliver(command('k')), 'run', 'an answer is rolled back with the work');

SELECT saga_define('booking', '{"steps": [{"name": "room", "queue": "rooms", "undo": "cancel"}]}');
SELECT saga_start('booking', 'b1');
CREATE TABLE claimed AS SELECT to_jsonb(c) AS command FROM saga_claim('{rooms}') c;
SELECT is(handle(command, 'succeeded') || ' ' || deliver(command), 'run succeeded', 'a claimed row is a command')
FROM claimed;

SELECT throws_ok(format('SELECT saga_effect_begin(%L)', bad), code, NULL, what)
FROM (VALUES (NULL, '22004', 'no command'), ('[]', '22023', 'an array'), ('"x"', '22023', 'a string'),
             (command('z') - 'effect_id', '22004', 'no effect id'),
             (command('z') - 'idempotency_key', '22004', 'no key'),
             (command('z') - 'mode', '22004', 'no mode'), (command('z') - 'undo', '22004', 'no direction'),
             (command('z', '{"mode": "peek"}'), '22023', 'an unknown mode'),
             (command('z', '{"undo": "true"}'), '22023', 'a direction in quotes'),
             (command('z', '{"attempt": 1.5}'), '22023', 'half an attempt'),
             (command('z', '{"expires_at": "soon"}'), '22007', 'a bad time'),
             (command(repeat('z', 201)), '54000', 'a long id')) AS cases (bad, code, what);
SELECT throws_ok($$SELECT saga_effect_end(command('z'), 'succeeded')$$, '55000', NULL, 'an end without a begin');
SELECT throws_ok($$SELECT saga_effect_end(command('b'), 'succeeded')$$, '55000', NULL, 'an end despite a refusal');
SELECT throws_ok($$SELECT saga_effect_end(command('k'), 'done')$$, '22023', NULL, 'an unknown outcome');
SELECT throws_ok($$SELECT saga_effect_end(command('k'), 'absent')$$, '22023', NULL, '"absent" from a step');

SELECT * FROM finish();
