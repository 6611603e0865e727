-- Stock in your own table, taken in the transaction that starts the saga. The deadline does the work of a hold's ttl.
-- Buyers of one product queue on its row until that transaction commits, so keep it short.
CREATE SCHEMA shop;
CREATE TABLE shop.products (sku text PRIMARY KEY, in_stock int NOT NULL CHECK (in_stock >= 0));

CREATE FUNCTION shop.move_stock(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    direction int := CASE WHEN (command -> 'undo')::boolean THEN 1 ELSE -1 END;
    line record;
BEGIN
    -- In SKU order, so that two orders cannot deadlock.
    FOR line IN SELECT sku, sum(quantity) AS quantity, min(quantity) AS smallest
                FROM jsonb_to_recordset(command -> 'payload') AS item (sku text, quantity int)
                GROUP BY sku ORDER BY sku
    LOOP
        UPDATE shop.products SET in_stock = in_stock + direction * line.quantity
        WHERE sku = line.sku AND line.smallest > 0 AND in_stock + direction * line.quantity >= 0;
        IF NOT FOUND THEN
            PERFORM saga_reject(format('cannot supply %s of %s', line.quantity, line.sku));
        END IF;
    END LOOP;
    RETURN '{}';
END $$;

SELECT saga_define('product_order', '{
  "deadline": "30 minutes",
  "steps": [
    {"name": "stock", "function": "shop.move_stock", "undo": "shop.move_stock", "args": "$.input.items"},
    {"name": "payment", "queue": "payments", "lookup": "find_payment", "undo": "refund"}
  ]}');
