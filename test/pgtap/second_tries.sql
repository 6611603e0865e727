-- A participant that keeps its answers with saga_effect_begin, and a step that is tried again with another payload.
\ir include/business.sql

SELECT saga_restock('A', 2), saga_define('order', '{"steps": [
    {"name": "stock", "queue": "inventory", "undo": "release", "state": "HELD", "args": {"items": [{"sku": "A", "quantity": "$.input.quantity"}]},
     "timeout": "10 minutes", "on_reject": {"wait": "20 minutes"}},
    {"name": "approval", "wait": "1 hour"}], "deadline": "3 hours"}') \gset

CREATE TABLE claimed (name text PRIMARY KEY, command jsonb);
CREATE FUNCTION claim() RETURNS text LANGUAGE sql AS $$
    INSERT INTO claimed SELECT concat(saga_id, '/', command, '#', attempt), to_jsonb(c) FROM saga_claim('{inventory}') c RETURNING name
$$;

-- Hands a delivery to the participant, and its answer to the saga.
CREATE FUNCTION deliver(delivery text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    sent jsonb := (SELECT command FROM claimed WHERE name = delivery);
    verdict record := saga_effect_begin(sent);
    answer text := verdict.outcome;
BEGIN
    IF verdict.run THEN
        answer := CASE WHEN CASE WHEN (sent -> 'undo')::boolean THEN saga_hold_release(sent ->> 'effect_id')
                                 ELSE (saga_hold(sent ->> 'effect_id', sent #> '{payload,items}', '3 hours')).outcome END
                            IN ('held', 'released') THEN 'succeeded' ELSE 'rejected' END;
        PERFORM saga_effect_end(sent, answer);
    END IF;
    RETURN concat_ws(' ', CASE WHEN verdict.run THEN 'ran' END, answer, verdict.result ->> 'reason', '->',
                     (saga_advance(sent ->> 'saga_id', sent ->> 'command', answer, NULL, (sent -> 'attempt')::bigint,
                                   sent ->> 'idempotency_key')).state);
END $$;
CREATE FUNCTION reserved() RETURNS int RETURN (SELECT reserved FROM saga_stock);

SELECT saga_start('order', 'a', '{"quantity": 3}') \gset
SELECT is(deliver(claim()), 'ran rejected -> STOCK_REJECTED', 'the first try is rejected');
SELECT saga_amend('a', '{"quantity": 2}') \gset
SELECT is(deliver('a/stock#1'), 'rejected -> ACCEPTED', 'its duplicate gets that answer, which does not reject the second');
SELECT is(deliver(claim()), 'ran succeeded -> HELD', 'the second runs');
SELECT is(reserved(), 2, 'with its own payload');
SELECT is(deliver('a/stock#1'), 'retry superseded -> HELD', 'the first does not run again');
SELECT is(deliver('a/stock#2'), 'succeeded -> HELD', 'nor has it displaced the second''s answer');
SELECT saga_cancel('a') \gset
SELECT is(deliver(claim()), 'ran succeeded -> CANCELLED', 'the undo runs');
SELECT is(reserved(), 0, 'and takes the second try back');

SELECT saga_start('order', 'b', '{"quantity": 3}') \gset
SELECT deliver(claim()) \gset
SELECT saga_cancel('b') \gset
SELECT is(deliver(claim()), 'absent -> CANCELLED', 'the undo of a rejected try does not run');

SELECT saga_start('order', 'c', '{"quantity": 3}') \gset
SELECT deliver(claim()) \gset
SELECT saga_amend('c', '{"quantity": 1}') \gset
SELECT claim() AS overtaken \gset
SELECT saga_cancel('c') \gset
SET saga.time_shift = '11 minutes';
SELECT saga_sweep() \gset
SET saga.time_shift = '20 minutes';
SELECT is(deliver(claim()), 'absent -> CANCELLED', 'an undo overtakes the second try');
SELECT is(deliver(:'overtaken'), 'rejected undo_came_first -> CANCELLED', 'which is then barred');
SELECT is(reserved(), 0, 'and holds nothing');
SELECT is_empty('TABLE saga_cases', 'none of this needed a person');

SELECT * FROM finish();
