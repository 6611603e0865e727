-- Compares the providers' ledger, in the variable "ledger", with the marketplace's own tables.
CREATE TEMPORARY VIEW ledger AS
SELECT * FROM jsonb_to_recordset(:'ledger')
    AS (seq int, at_ms bigint, saga_id text, provider text, action text, change int, amount bigint, details jsonb);

\C 'What the providers did'
SELECT (at_ms - min(at_ms) OVER ()) / 86400000 AS day, provider, action, amount AS cents, details ->> 'carrier' AS carrier, saga_id
FROM ledger ORDER BY seq;

CREATE TEMPORARY VIEW comparison (item, "by the tables", "in fact") AS
WITH shipped AS (SELECT * FROM cart_lines JOIN products USING (sku) WHERE tracking_code IS NOT NULL),
     returned AS (SELECT sku, r.quantity, unit_price FROM returns r JOIN cart_lines USING (cart_id, sku) WHERE status = 'COMPLETED')
VALUES
    ('authorizations', (SELECT count(*) FROM carts), (SELECT count(*) FROM ledger WHERE action = 'authorize')),
    ('cents authorized', (SELECT sum(quantity * unit_price) FROM cart_lines), (SELECT sum(amount) FROM ledger WHERE action = 'authorize')),
    ('cents captured', (SELECT sum(quantity * unit_price) FROM shipped), (SELECT sum(amount) FROM ledger WHERE action = 'capture')),
    ('cents refunded', (SELECT sum(quantity * unit_price) FROM returned),
     (SELECT sum(amount) FROM ledger WHERE provider = 'stripe' AND action = 'refund')),
    ('labels', (SELECT count(DISTINCT (cart_id, seller)) FROM shipped), (SELECT sum(change) FROM ledger WHERE provider = 'easypost')),
    ('ounces shipped', (SELECT sum(quantity * weight_oz) FROM shipped), (SELECT sum((details #> '{parcel,weight}')::int) FROM ledger)),
    ('open cases', 0, (SELECT count(*) FROM saga_cases WHERE closed_at IS NULL))
UNION ALL
SELECT sku || ' in stock',
       on_hand - (SELECT coalesce(sum(quantity), 0) FROM shipped WHERE sku = o.sku)
               + (SELECT coalesce(sum(quantity), 0) FROM returned WHERE sku = o.sku), available
FROM opening_stock o LEFT JOIN saga_stock USING (sku);

\C 'The tables against the ledger and the stock'
TABLE comparison;

DO $$
DECLARE
    differences text := (SELECT string_agg(item, ', ') FROM comparison WHERE "by the tables" IS DISTINCT FROM "in fact");
BEGIN
    IF differences IS NOT NULL THEN
        RAISE 'these differ: %', differences;
    END IF;
END $$;
