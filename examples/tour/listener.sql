-- For the tour over Kafka: the listener of a Spring service that knows nothing of saga_ext's protocol.
-- It is idempotent by booking id, keeps no record of a CANCEL, and echoes neither attempt nor key.
CREATE FUNCTION handle_message(message jsonb, headers jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    command jsonb := jsonb_build_object('saga_id', message -> 'bookingId', 'payload', message);
    reason  text;
BEGIN
    IF headers ->> '__TypeId__' IS DISTINCT FROM 'com.example.tour.SagaCommand' THEN
        RAISE 'cannot deserialize a record without its type';
    END IF;

    BEGIN
        IF message ->> 'action' = 'CANCEL' THEN
            PERFORM cancel(command);
        ELSIF NOT EXISTS (SELECT FROM reservations
                          WHERE booking_id = message ->> 'bookingId' AND cancelled_at IS NULL) THEN
            PERFORM reserve(command);
        END IF;
    EXCEPTION WHEN OTHERS THEN
        reason := SQLERRM;
    END;

    RETURN jsonb_build_object('bookingId', message -> 'bookingId', 'step', upper(current_database()),
                              'action', message -> 'action', 'success', reason IS NULL, 'reason', reason);
END $$;
