-- Compares what the providers did, from their ledger on standard input, with what the shop's tables say
-- should stand: for each order, then for the stock and the coupons.
\pset footer off
CREATE TEMPORARY TABLE ledger_text (number serial, line text);
\copy ledger_text (line) FROM pstdin (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')

CREATE TEMPORARY VIEW ledger AS
SELECT l.* FROM jsonb_to_recordset((SELECT string_agg(line, '' ORDER BY number)::jsonb FROM ledger_text))
    AS l (saga_id text, service text, action text, change int, amount bigint, currency text, at_ms bigint, details jsonb);

CREATE TEMPORARY VIEW sold AS
SELECT 'o-' || id AS saga_id, o.*, b.weight_oz,
       (SELECT max(release_at) FROM order_lines l JOIN products USING (sku) WHERE l.order_id = o.id) AS release_at
FROM orders o JOIN baskets b ON order_id = id WHERE status = 'COMPLETED';

CREATE TEMPORARY TABLE comparison AS
WITH expected (item, subject, number) AS (
    SELECT item, saga_id, number
    FROM sold, LATERAL (VALUES ('card payments standing', 1), ('captured, ' || currency, total),
                               ('labels bought', 1), ('receipts sent', 1),
                               ('labels with the address and weight ordered', 1)) AS v (item, number)
    UNION ALL
    SELECT 'pre-orders paid after their release', saga_id, 1 FROM sold WHERE release_at IS NOT NULL
    UNION ALL
    SELECT 'units gone from stock', sku, quantity FROM order_lines JOIN sold ON id = order_id
    UNION ALL
    SELECT 'coupons used', coupon, 1 FROM sold WHERE coupon IS NOT NULL
), found (item, subject, number) AS (
    SELECT CASE service WHEN 'payment' THEN 'card payments standing' WHEN 'shipping' THEN 'labels bought'
                        ELSE 'receipts sent' END, saga_id, change
    FROM ledger
    UNION ALL
    SELECT 'labels with the address and weight ordered', saga_id, change FROM ledger JOIN sold USING (saga_id)
    WHERE jsonb_strip_nulls(details -> 'to_address') - 'name' = jsonb_strip_nulls(address)
      AND details #> '{parcel,weight}' = to_jsonb(weight_oz)
    UNION ALL
    SELECT 'pre-orders paid after their release', saga_id, change FROM ledger JOIN sold USING (saga_id)
    WHERE action = 'authorize' AND at_ms >= floor(1000 * extract(epoch FROM release_at))
    UNION ALL
    SELECT 'captured, ' || upper(currency), saga_id, CASE action WHEN 'capture' THEN amount ELSE -amount END
    FROM ledger WHERE service = 'payment' AND action IN ('capture', 'refund')
    UNION ALL
    SELECT 'units gone from stock', sku, o.available - s.available FROM saga_stock s JOIN demo.opening_stock o USING (sku)
    UNION ALL
    SELECT 'coupons used', code, o.uses_left - c.uses_left FROM coupons c JOIN demo.opening_coupons o USING (code)
)
SELECT item, subject, coalesce(e.number, 0) AS expected, coalesce(f.number, 0) AS found
FROM (SELECT item, subject, sum(number) AS number FROM expected GROUP BY 1, 2) e
FULL JOIN (SELECT item, subject, sum(number) AS number FROM found GROUP BY 1, 2) f USING (item, subject);

\C 'The orders that changed, by the ledger'
SELECT saga_id AS "order", sum(amount) FILTER (WHERE action = 'authorize') AS authorized,
       sum(amount) FILTER (WHERE action = 'capture') AS captured,
       string_agg(details #>> '{to_address,city}', ', ') AS "label to", string_agg(details #>> '{parcel,weight}', ', ') AS ounces
FROM ledger WHERE saga_id IN (SELECT 'o-' || id FROM orders EXCEPT SELECT 'o-' || order_id FROM demo.file)
GROUP BY 1 ORDER BY 1;

\C 'Ledgers against the database (money in minor units)'
SELECT item, sum(expected) AS "by the orders", sum(found) AS "by the ledger",
       count(*) FILTER (WHERE expected <> found) AS differences
FROM comparison GROUP BY 1 ORDER BY 1;

SELECT EXISTS (SELECT FROM comparison WHERE expected <> found) AS differs, count(*) AS orders FROM orders \gset
\if :differs
    \C 'Differences'
    SELECT * FROM comparison WHERE expected <> found ORDER BY subject, item;
    DO $$ BEGIN RAISE 'the ledgers and the database differ'; END $$;
\endif
\echo 'Reconciled:' :orders 'orders, no difference.'
