-- A shop's own tables, and what it adds to them for the order saga. Money is in minor units.
CREATE TABLE products (
    sku        text PRIMARY KEY,
    name       text NOT NULL,
    weight_oz  int NOT NULL,
    release_at timestamptz -- Until then it can be pre-ordered.
);

CREATE TABLE prices (
    sku      text REFERENCES products,
    currency text,
    price    bigint NOT NULL,
    PRIMARY KEY (sku, currency)
);

CREATE TABLE coupons (
    code        text PRIMARY KEY,
    percent_off int NOT NULL CHECK (percent_off BETWEEN 1 AND 99),
    uses_left   int NOT NULL CHECK (uses_left >= 0)
);

CREATE TABLE orders (
    id             bigint PRIMARY KEY,
    customer       text NOT NULL,
    email          text NOT NULL,
    address        jsonb NOT NULL,
    currency       text NOT NULL,
    payment_method text NOT NULL,
    coupon         text REFERENCES coupons,
    total          bigint,
    status         text -- The saga writes this column, and no other UPDATE can.
);

CREATE TABLE order_lines (
    order_id   bigint REFERENCES orders,
    sku        text REFERENCES products,
    quantity   int NOT NULL CHECK (quantity > 0),
    unit_price bigint, -- As it was when the order was submitted.
    PRIMARY KEY (order_id, sku)
);

-- A function step and its undo. Each commits together with the saga's record of it, so it runs once.
CREATE FUNCTION redeem_coupon(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    UPDATE coupons SET uses_left = uses_left - 1 WHERE code = command #>> '{payload,code}' AND uses_left > 0;
    IF NOT FOUND THEN
        PERFORM saga_reject('this coupon is used up');
    END IF;
    RETURN '{}';
END $$;

CREATE FUNCTION return_coupon(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
    UPDATE coupons SET uses_left = uses_left + 1 WHERE code = command #>> '{payload,code}' RETURNING '{}'::jsonb
$$;

-- What an order's lines come to. The total is NULL unless each line has a price.
CREATE VIEW baskets AS
SELECT o.id AS order_id, jsonb_agg(jsonb_build_object('sku', sku, 'quantity', quantity) ORDER BY sku) AS items,
       sum(quantity * weight_oz) AS weight_oz, max(release_at) FILTER (WHERE release_at > now()) AS release_at,
       CASE WHEN every(unit_price IS NOT NULL)
            THEN sum(quantity * unit_price)::bigint * (100 - coalesce(min(percent_off), 0)) / 100 END AS total
FROM orders o
JOIN order_lines l ON l.order_id = o.id
JOIN products USING (sku)
LEFT JOIN coupons ON code = coupon
GROUP BY o.id;

-- The application calls this in the transaction that inserts an order and its lines.
CREATE FUNCTION submit_order(order_id bigint) RETURNS saga_result LANGUAGE plpgsql AS $$
DECLARE
    placed orders;
    basket baskets;
BEGIN
    UPDATE order_lines l SET unit_price = price FROM orders o JOIN prices p USING (currency)
    WHERE o.id = submit_order.order_id AND l.order_id = o.id AND l.sku = p.sku;

    SELECT * INTO basket FROM baskets b WHERE b.order_id = submit_order.order_id;
    IF basket.total IS NULL THEN
        RAISE 'order % has no lines, or a line has no price in its currency', order_id;
    END IF;

    UPDATE orders SET total = basket.total WHERE id = order_id RETURNING * INTO placed;

    -- A time may be an instant or a duration. A pre-order's count from its release.
    RETURN saga_start('order', 'o-' || order_id, jsonb_build_object(
        'items', basket.items, 'weight_oz', basket.weight_oz, 'coupon', placed.coupon,
        'amount', placed.total, 'authorized', placed.total, 'currency', placed.currency,
        'payment_method', placed.payment_method, 'release_at', basket.release_at,
        'pay_by', coalesce(to_jsonb(basket.release_at + '10 minutes'), '"10 minutes"'),
        'ship_by', coalesce(to_jsonb(basket.release_at + '2 days'), '"2 days"'),
        'email', placed.email, 'address', placed.address || jsonb_build_object('name', placed.customer)));
END $$;
