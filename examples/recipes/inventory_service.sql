-- Stock in a database of its own, behind the worker's postgres connector. It needs saga_schedule(), so that holds expire.
-- A hold's id is the step's effect id, which the undo carries too.
CREATE FUNCTION reserve(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    hold saga_hold_result := saga_hold(command ->> 'effect_id', command -> 'payload', '15 minutes');
BEGIN
    IF hold.outcome <> 'held' THEN
        PERFORM saga_reject(hold.outcome);
    END IF;
    RETURN jsonb_build_object('hold_id', command ->> 'effect_id', 'generation', hold.generation);
END $$;

CREATE FUNCTION confirm(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF saga_hold_confirm(command #>> '{payload,hold_id}', (command #> '{payload,generation}')::bigint) = 'lost' THEN
        PERFORM saga_reject('lost');
    END IF;
    RETURN '{}';
END $$;

CREATE FUNCTION release(command jsonb) RETURNS jsonb
RETURN to_jsonb(saga_hold_release(command ->> 'effect_id'));
