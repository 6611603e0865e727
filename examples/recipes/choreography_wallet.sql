-- The wallet's half, in another database. A relay may deliver an event twice, since saga_receive lets only the first through.
CREATE TABLE wallets (customer text PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));

CREATE FUNCTION on_order(event_id text, event jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF saga_receive('wallet/orders', event_id) THEN
        UPDATE wallets SET balance = balance - (event -> 'amount')::bigint
        WHERE customer = event ->> 'customer' AND (event -> 'amount')::bigint BETWEEN 1 AND balance;
        PERFORM saga_emit('payments', event ->> 'order', jsonb_build_object('order', event -> 'order', 'paid', FOUND));
    END IF;
END $$;
