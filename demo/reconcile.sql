-- Compares what the providers did, from their ledger on standard input, with what the shop's tables say
-- should stand: for each order, then for the stock and the coupons.
\pset footer off
CREATE TEMPORARY TABLE ledger_text (line text);
\copy ledger_text FROM pstdin (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')

CREATE TEMPORARY VIEW ledger AS
SELECT l.* FROM jsonb_to_recordset((SELECT string_agg(line, '')::jsonb FROM ledger_text))
    AS l (saga_id text, service text, action text, change int, amount bigint, currency text);

CREATE TEMPORARY VIEW sold AS SELECT 'o-' || id AS saga_id, * FROM orders WHERE status = 'COMPLETED';

CREATE TEMPORARY TABLE comparison AS
WITH expected (item, subject, number) AS (
    SELECT item, saga_id, number
    FROM sold, LATERAL (VALUES ('card payments standing', 1), ('captured, ' || currency, total),
                               ('labels bought', 1), ('receipts sent', 1)) AS v (item, number)
    UNION ALL
    SELECT 'units gone from stock', sku, quantity FROM order_lines JOIN sold ON id = order_id
    UNION ALL
    SELECT 'coupons used', coupon, 1 FROM sold WHERE coupon IS NOT NULL
), found (item, subject, number) AS (
    SELECT CASE service WHEN 'payment' THEN 'card payments standing' WHEN 'shipping' THEN 'labels bought'
                        ELSE 'receipts sent' END, saga_id, change
    FROM ledger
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
