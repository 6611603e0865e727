# Deliveries of one effect that meet at a participant. "rooms" counts what really happened.

setup
{
    CREATE TABLE rooms (change int);
    CREATE FUNCTION deliver(mode text, undo boolean, attempt int) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        command jsonb := jsonb_build_object('effect_id', 'room-1', 'idempotency_key', 'room-1-' || undo,
                                            'mode', mode, 'undo', undo, 'attempt', attempt);
        verdict record := saga_effect_begin(command);
    BEGIN
        IF NOT verdict.run THEN
            RETURN 'answered ' || verdict.outcome;
        END IF;
        INSERT INTO rooms VALUES (CASE WHEN undo THEN -1 ELSE 1 END);
        PERFORM saga_effect_end(command, 'succeeded');
        RETURN 'ran';
    END $$;
}

teardown
{
    DROP FUNCTION deliver;
    DROP TABLE rooms;
    DELETE FROM saga.effect;
}

session a
step a_reserve  { BEGIN; SELECT deliver('execute', false, 1); }
step a_cancel   { BEGIN; SELECT deliver('execute', true, 1); }
step a_lookup   { BEGIN; SELECT deliver('lookup', false, 2); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }
step rooms      { SELECT array_agg(change) AS changes FROM rooms; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM rooms; }
step b_reserve  { SELECT deliver('execute', false, 1); }
step b_cancel   { SELECT deliver('execute', true, 1); }
step b_lookup   { SELECT deliver('lookup', false, 2); }
step b_end      { COMMIT; }

permutation a_reserve b_reserve a_commit rooms
permutation a_reserve b_reserve a_rollback rooms
permutation a_reserve b_lookup a_commit rooms
permutation a_lookup b_reserve a_commit rooms
permutation a_reserve b_cancel a_commit rooms
permutation a_reserve b_cancel a_rollback b_reserve rooms
permutation a_cancel b_reserve a_commit rooms
permutation b_reserve a_cancel b_cancel a_commit rooms
permutation b_snapshot a_reserve a_commit b_lookup b_end rooms
