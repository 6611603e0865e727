-- The hotel chain's database.
CREATE TABLE hotels (
    hotel      text PRIMARY KEY,
    rooms      int NOT NULL,
    free_rooms int NOT NULL CHECK (free_rooms BETWEEN 0 AND rooms)
);
INSERT INTO hotels VALUES ('Shinjuku', 100, 100), ('Ginza', 0, 0);

CREATE TABLE reservations (
    reservation_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    booking_id     text NOT NULL,
    hotel          text NOT NULL REFERENCES hotels,
    traveller      text NOT NULL,
    cancelled_at   timestamptz
);
CREATE INDEX ON reservations (booking_id);

CREATE FUNCTION reserve(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    id bigint;
BEGIN
    UPDATE hotels SET free_rooms = free_rooms - 1
    WHERE hotel = command #>> '{payload,hotel}' AND free_rooms > 0;
    IF NOT FOUND THEN
        PERFORM saga_reject('no room is left');
    END IF;

    INSERT INTO reservations (booking_id, hotel, traveller)
    VALUES (command ->> 'saga_id', command #>> '{payload,hotel}', command #>> '{payload,traveller}')
    RETURNING reservation_id INTO id;
    RETURN jsonb_build_object('confirmation', id);
END $$;

CREATE FUNCTION cancel(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    WITH cancelled AS (
        UPDATE reservations SET cancelled_at = clock_timestamp()
        WHERE booking_id = command ->> 'saga_id' AND cancelled_at IS NULL
        RETURNING hotel
    )
    UPDATE hotels SET free_rooms = free_rooms + 1 WHERE hotel IN (TABLE cancelled)
    RETURNING jsonb_build_object('freed', hotel)
$$;
