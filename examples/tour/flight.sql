-- The airline's database.
CREATE TABLE flights (
    flight     text PRIMARY KEY,
    seats      int NOT NULL,
    free_seats int NOT NULL CHECK (free_seats BETWEEN 0 AND seats)
);
INSERT INTO flights VALUES ('ICN-NRT', 100, 100), ('ICN-CDG', 0, 0);

CREATE TABLE reservations (
    reservation_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    booking_id     text NOT NULL,
    flight         text NOT NULL REFERENCES flights,
    traveller      text NOT NULL,
    cancelled_at   timestamptz
);
CREATE INDEX ON reservations (booking_id);

CREATE FUNCTION reserve(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    id bigint;
BEGIN
    UPDATE flights SET free_seats = free_seats - 1
    WHERE flight = command #>> '{payload,flight}' AND free_seats > 0;
    IF NOT FOUND THEN
        PERFORM saga_reject('no seat is left');
    END IF;

    INSERT INTO reservations (booking_id, flight, traveller)
    VALUES (command ->> 'saga_id', command #>> '{payload,flight}', command #>> '{payload,traveller}')
    RETURNING reservation_id INTO id;
    RETURN jsonb_build_object('ticket', id);
END $$;

CREATE FUNCTION cancel(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    WITH cancelled AS (
        UPDATE reservations SET cancelled_at = clock_timestamp()
        WHERE booking_id = command ->> 'saga_id' AND cancelled_at IS NULL
        RETURNING flight
    )
    UPDATE flights SET free_seats = free_seats + 1 WHERE flight IN (TABLE cancelled)
    RETURNING jsonb_build_object('freed', flight)
$$;
