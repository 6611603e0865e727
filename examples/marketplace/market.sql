-- A marketplace's own tables, and the functions that start its sagas. Money is in US cents.
CREATE TABLE sellers (
    seller  text PRIMARY KEY,
    address jsonb NOT NULL
);

CREATE TABLE products (
    sku       text PRIMARY KEY,
    seller    text NOT NULL REFERENCES sellers,
    price     bigint NOT NULL,
    weight_oz int NOT NULL
);

CREATE TABLE carts (
    id             bigint PRIMARY KEY,
    address        jsonb NOT NULL,
    payment_method text NOT NULL,
    payment_intent text,
    status         text
);

CREATE TABLE cart_lines (
    cart_id       bigint REFERENCES carts,
    sku           text REFERENCES products,
    quantity      int NOT NULL CHECK (quantity > 0),
    unit_price    bigint,
    tracking_code text, -- NULL unless the line has shipped.
    PRIMARY KEY (cart_id, sku)
);

CREATE TABLE returns (
    id       bigint PRIMARY KEY,
    cart_id  bigint NOT NULL,
    sku      text NOT NULL,
    quantity int NOT NULL CHECK (quantity > 0),
    status   text,
    FOREIGN KEY (cart_id, sku) REFERENCES cart_lines
);
CREATE INDEX ON returns (cart_id, sku);

-- The application calls this in the transaction that inserts a cart and its lines.
CREATE FUNCTION check_out(cart bigint) RETURNS saga_result LANGUAGE plpgsql AS $$
DECLARE
    input jsonb;
BEGIN
    UPDATE cart_lines l SET unit_price = price FROM products p WHERE cart_id = cart AND p.sku = l.sku AND unit_price IS NULL;

    SELECT jsonb_build_object('cart', id, 'address', address, 'payment_method', payment_method,
                              'total', sum(amount), 'parcels', jsonb_agg(parcel ORDER BY seller))
    INTO input
    FROM carts, (SELECT seller, s.address AS from_address, sum(quantity * unit_price) AS amount,
                        sum(quantity * weight_oz) AS weight_oz,
                        jsonb_agg(jsonb_build_object('sku', sku, 'quantity', quantity) ORDER BY sku) AS items
                 FROM cart_lines JOIN products USING (sku) JOIN sellers s USING (seller)
                 WHERE cart_id = cart GROUP BY seller, s.address) parcel
    WHERE id = cart GROUP BY id;
    IF NOT FOUND THEN
        RAISE 'cart % has no lines', cart;
    END IF;
    RETURN saga_start('cart', 'cart-' || cart, input);
END $$;

CREATE FUNCTION request_return(return_id bigint, cart bigint, item text, units int) RETURNS saga_result LANGUAGE plpgsql AS $$
DECLARE
    intent text := (SELECT payment_intent FROM carts WHERE id = cart AND status = 'COMPLETED');
    line cart_lines;
BEGIN
    -- The lock keeps two requests from returning the same unit.
    SELECT * INTO line FROM cart_lines WHERE (cart_id, sku) = (cart, item) AND tracking_code IS NOT NULL FOR NO KEY UPDATE;
    IF NOT FOUND OR intent IS NULL THEN
        RAISE 'cart % has not shipped and paid for %', cart, item;
    END IF;

    INSERT INTO returns VALUES (return_id, cart, item, units);
    IF (SELECT sum(quantity) FROM returns WHERE (cart_id, sku) = (cart, item) AND status IS DISTINCT FROM 'CANCELLED') > line.quantity THEN
        RAISE 'cart % had only % of %', cart, line.quantity, item;
    END IF;
    RETURN saga_start('return', 'return-' || return_id, jsonb_build_object(
        'order', 'cart-' || cart, 'payment_intent', intent, 'amount', units * line.unit_price, 'sku', item, 'quantity', units));
END $$;

-- Function steps. Each commits together with the saga's record of it, so it runs once.
CREATE FUNCTION note_shipment(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    UPDATE cart_lines SET tracking_code = command #>> '{payload,tracking_code}'
    WHERE cart_id = (command #> '{payload,cart}')::bigint
      AND sku IN (SELECT item ->> 'sku' FROM jsonb_array_elements(command #> '{payload,items}') item);
    SELECT '{}'::jsonb;
$$;

CREATE FUNCTION note_payment(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    UPDATE carts SET payment_intent = command #>> '{payload,payment_intent}' WHERE id = (command #> '{payload,cart}')::bigint;
    SELECT '{}'::jsonb;
$$;

CREATE FUNCTION restock(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('available', saga_restock(command #>> '{payload,sku}', (command #> '{payload,quantity}')::bigint))
$$;
