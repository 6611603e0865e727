-- The shop's half of two services with no coordinator. Each changes its rows and emits an event in one transaction.
CREATE TABLE orders (id bigint PRIMARY KEY, customer text NOT NULL, amount bigint NOT NULL,
                     status text NOT NULL DEFAULT 'placed');

CREATE FUNCTION place_order(id bigint, customer text, amount bigint) RETURNS void
BEGIN ATOMIC
    INSERT INTO orders VALUES (id, customer, amount);
    SELECT saga_emit('orders', id::text, jsonb_build_object('order', id, 'customer', customer, 'amount', amount));
END;

CREATE FUNCTION on_payment(event_id text, event jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF saga_receive('shop/payments', event_id) THEN
        UPDATE orders SET status = CASE WHEN (event -> 'paid')::boolean THEN 'approved' ELSE 'rejected' END
        WHERE id = (event -> 'order')::bigint;
    END IF;
END $$;
