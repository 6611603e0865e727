-- The card issuer's database. Amounts are in won.
CREATE TABLE cards (
    card         text PRIMARY KEY,
    credit_limit bigint NOT NULL,
    available    bigint NOT NULL CHECK (available BETWEEN 0 AND credit_limit)
);
INSERT INTO cards VALUES ('gold', 100000000, 100000000), ('student', 300000, 300000);

CREATE TABLE reservations (
    reservation_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    booking_id     text NOT NULL,
    card           text NOT NULL REFERENCES cards,
    amount         bigint NOT NULL CHECK (amount > 0),
    cancelled_at   timestamptz
);
CREATE INDEX ON reservations (booking_id);

CREATE FUNCTION reserve(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    price bigint := command #>> '{payload,amount}';
    id    bigint;
BEGIN
    UPDATE cards SET available = available - price
    WHERE card = command #>> '{payload,card}' AND price BETWEEN 1 AND available;
    IF NOT FOUND THEN
        PERFORM saga_reject('the card was declined');
    END IF;

    INSERT INTO reservations (booking_id, card, amount)
    VALUES (command ->> 'saga_id', command #>> '{payload,card}', price)
    RETURNING reservation_id INTO id;
    RETURN jsonb_build_object('approval', id);
END $$;

CREATE FUNCTION cancel(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    WITH cancelled AS (
        UPDATE reservations SET cancelled_at = clock_timestamp()
        WHERE booking_id = command ->> 'saga_id' AND cancelled_at IS NULL
        RETURNING card, amount
    )
    UPDATE cards SET available = available + amount FROM cancelled WHERE cards.card = cancelled.card
    RETURNING jsonb_build_object('refunded', amount)
$$;
