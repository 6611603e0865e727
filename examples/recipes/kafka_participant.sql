-- A Kafka listener's one transaction, around the service's own reserve() and cancel(). A relay publishes the reply.
CREATE FUNCTION handle_command(command jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    answer record := saga_effect_begin(command);
BEGIN
    IF answer.run THEN
        BEGIN
            answer.result := CASE WHEN (command -> 'undo')::boolean THEN cancel(command) ELSE reserve(command) END;
            answer.outcome := 'succeeded';
        EXCEPTION WHEN SQLSTATE 'SG011' THEN -- saga_reject()
            answer.result := jsonb_build_object('error', SQLERRM);
            answer.outcome := 'rejected';
        END;
        PERFORM saga_effect_end(command, answer.outcome, answer.result);
    END IF;
    PERFORM saga_emit('hotel.replies', command ->> 'saga_id', jsonb_build_object(
        'saga_id', command -> 'saga_id', 'command', command -> 'command',
        'attempt', command -> 'attempt', 'idempotency_key', command -> 'idempotency_key',
        'outcome', answer.outcome, 'result', answer.result));
END $$;
