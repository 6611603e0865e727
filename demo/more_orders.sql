-- Places the file's orders again under new ids, about one a second for a quarter of an hour, so that the
-- console has something to show. The first ones, which meet the faults of trouble.json, copy the first order.
CREATE FUNCTION demo.repeat(original bigint, id bigint) RETURNS saga_result LANGUAGE sql AS $$
    INSERT INTO demo.file
    SELECT id, customer, email, street, city, state, zip, country, currency, payment_method, coupon, sku, quantity
    FROM demo.file WHERE order_id = original;

    SELECT * FROM demo.place(id);
$$;

SELECT saga_restock(sku, available) FROM demo.opening_stock;
SELECT array_agg(order_id) AS originals FROM demo.file_orders \gset

SELECT demo.repeat(:first_order, :last_order + n) FROM generate_series(1, 5) n;
SELECT format('SELECT demo.repeat(%s, %s), pg_sleep(2 * random())',
              originals[1 + n % cardinality(originals)], :last_order + n)
FROM generate_series(6, 900) n, CAST(:'originals' AS bigint[]) originals \gexec
