-- Reads what clean-orders prints, a row for each line of an order, from standard input.
CREATE SCHEMA demo;
CREATE TABLE demo.file (
    order_id bigint, customer text, email text, street text, city text, state text, zip text, country text,
    currency text, payment_method text, coupon text, sku text, quantity int
);
\copy demo.file FROM pstdin (FORMAT csv)

CREATE VIEW demo.file_orders AS
SELECT DISTINCT order_id, customer, email,
       jsonb_build_object('street1', street, 'city', city, 'state', state, 'zip', zip, 'country', country) AS address,
       currency, payment_method, coupon
FROM demo.file;

DO $$
DECLARE
    unclear bigint := (SELECT min(order_id) FROM (SELECT order_id FROM demo.file_orders GROUP BY 1 HAVING count(*) > 1) o);
BEGIN
    IF NOT EXISTS (SELECT FROM demo.file) THEN
        RAISE 'the file has no orders';
    ELSIF unclear IS NOT NULL THEN
        RAISE 'the rows of order % differ in more than sku and quantity', unclear;
    END IF;
END $$;

CREATE INDEX ON demo.file (order_id);

-- What an application does at checkout, in one transaction. The demo's warehouse reports the parcel as
-- packed at once, and the saga keeps that answer until it gets there.
CREATE FUNCTION demo.place(id bigint) RETURNS saga_result LANGUAGE sql AS $$
    INSERT INTO orders (id, customer, email, address, currency, payment_method, coupon)
    SELECT * FROM demo.file_orders WHERE order_id = id;

    INSERT INTO order_lines
    SELECT id, sku, sum(quantity) FROM demo.file WHERE order_id = id GROUP BY 2;

    SELECT * FROM submit_order(id);
    SELECT * FROM saga_advance('o-' || id, 'packed', 'succeeded')
    WHERE EXISTS (SELECT FROM orders o WHERE o.id = place.id AND o.status <> 'CANCELLED');
$$;

-- Of the buyers whose card is declined, half try another and half give up.
CREATE FUNCTION demo.answer_decline(id bigint) RETURNS saga_result LANGUAGE sql AS $$
    SELECT CASE WHEN id % 2 = 0 THEN change_card(id, 'pm_card_visa') ELSE saga_cancel('o-' || id, 'the buyer gave up') END
$$;

CREATE TABLE demo.opening_coupons AS TABLE coupons;
CREATE TABLE demo.opening_stock AS SELECT sku, available FROM saga_stock;
