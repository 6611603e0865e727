-- Compares the providers' ledger, in the table entries, with the database. Each check counts its offenders.

CREATE TABLE ledger AS
SELECT saga_id, CASE WHEN action IN ('notice', 'retract') THEN 'notice' ELSE service END AS service,
       sum(change) AS standing, count(*) FILTER (WHERE change = 1) AS made, max(amount) AS amount,
       (array_agg(details))[1] AS details
FROM entries WHERE provider = 'http' AND saga_id NOT LIKE 'c-%' GROUP BY 1, 2;

CREATE TABLE endings AS
SELECT i.saga_id, i.status, i.state, i.reason, i.version, o.status AS order_status, o.items, o.version AS order_version,
       shipping.details <> jsonb_build_object('items', o.items, 'address', o.address) AS wrong_parcel,
       i.definition_version, coalesce(notice.standing, 0) AS noticed,
       payment.made > 0 AND payment.amount IS DISTINCT FROM o.amount AS wrong_amount,
       coalesce(payment.made, 0) AS charges, coalesce(payment.standing, 0) AS charged,
       coalesce(shipping.standing, 0) AS shipped, coalesce(mail.standing, 0) AS mailed,
       i.saga_id IN (SELECT saga_id FROM saga_cases WHERE closed_at IS NULL AND kind <> 'cancel_too_late') AS has_case
FROM saga_instances i
LEFT JOIN orders o ON 'o-' || o.id = i.saga_id
LEFT JOIN ledger payment ON payment.saga_id = i.saga_id AND payment.service = 'payment'
LEFT JOIN ledger shipping ON shipping.saga_id = i.saga_id AND shipping.service = 'shipping'
LEFT JOIN ledger mail ON mail.saga_id = i.saga_id AND mail.service = 'mail'
LEFT JOIN ledger notice ON notice.saga_id = i.saga_id AND notice.service = 'notice'
WHERE i.definition = 'order';

-- A child's id begins with its cart's.
CREATE TABLE cart_entries AS
SELECT split_part(saga_id, '~>', 1) AS cart, * FROM entries WHERE saga_id LIKE 'c-%';

-- What a parcel is worth comes from the cart's row, and not from what the saga sent.
CREATE TABLE parcels AS
SELECT cart, action AS carrier, details -> 'seller' AS seller, details -> 'items' AS items, (ordered ->> 'amount')::int AS worth,
       details IS DISTINCT FROM ordered - 'amount' || jsonb_build_object('address', c.address) AS is_wrong
FROM cart_entries
LEFT JOIN carts c ON 'c-' || c.id = cart
CROSS JOIN LATERAL (SELECT c.sellers -> (details ->> 'seller')::int) seller (ordered)
WHERE service = 'shipping';

CREATE TABLE cart_endings AS
SELECT saga_id, i.status, coalesce(authorized.standing, 0) AS authorizations, coalesce(captured, 0) AS captured,
       coalesce(shipped.worth, 0) AS shipped, coalesce(shipped.parcels, 0) AS parcels,
       saga_id IN (SELECT saga_id FROM saga_cases WHERE closed_at IS NULL AND command = 'capture') AS capture_failed
FROM carts c
JOIN saga_instances i ON saga_id = 'c-' || c.id
LEFT JOIN (SELECT cart AS saga_id, sum(change) FILTER (WHERE action <> 'capture') AS standing,
                  sum(amount) FILTER (WHERE action = 'capture') AS captured
           FROM cart_entries WHERE service = 'payment' GROUP BY 1) authorized USING (saga_id)
LEFT JOIN (SELECT cart AS saga_id, sum(worth) AS worth, count(*) AS parcels FROM parcels GROUP BY 1) shipped USING (saga_id);

-- The orders of payments.sql. A partial refund has a change of 0.
CREATE TABLE payments AS
SELECT i.saga_id, i.status, p.what AS planted, coalesce(l.made, 0) AS made, coalesce(l.standing, 0) AS standing,
       coalesce(l.lacks_part, false) AS lacks_part,
       ARRAY(SELECT kind FROM saga_cases c WHERE c.saga_id = i.saga_id AND closed_at IS NULL) AS cases
FROM saga_instances i
LEFT JOIN planted p USING (saga_id)
LEFT JOIN (SELECT saga_id, count(*) FILTER (WHERE change = 1) AS made, sum(change) AS standing,
                  bool_or(change = 0 AND action IN ('refund', 'cancel')) AS lacks_part
           FROM entries WHERE provider <> 'http' GROUP BY saga_id) l USING (saga_id)
WHERE i.definition IN ('stripe', 'toss');

CREATE TABLE units AS
SELECT s.*, d.delivered, coalesce(l.shipped, 0) AS shipped, coalesce(l.in_review, 0) AS in_review
FROM saga_stock s
JOIN (SELECT sku, sum(quantity) AS delivered FROM deliveries GROUP BY sku) d USING (sku)
LEFT JOIN (SELECT sku, sum(quantity * shipped) AS shipped, sum(quantity) FILTER (WHERE has_case) AS in_review
           FROM (SELECT items, shipped, has_case FROM endings UNION ALL SELECT items, 1, false FROM parcels) lists,
                jsonb_to_recordset(items) AS line (sku text, quantity int) GROUP BY sku) l USING (sku);

CREATE VIEW offences (name, offenders) AS VALUES
    ('nothing happened twice', (SELECT count(*) FROM ledger WHERE made > 1 OR standing NOT IN (0, 1))),
    ('no effect without an order',
     (SELECT count(*) FROM ledger l WHERE NOT EXISTS (SELECT FROM orders o WHERE 'o-' || o.id = l.saga_id))),
    ('no order without a saga', (SELECT count(*) FROM orders) - (SELECT count(order_status) FROM endings)),
    ('no charge of another amount', (SELECT count(*) FROM endings WHERE wrong_amount)),
    ('no shipment of other lines or to another address', (SELECT count(*) FROM endings WHERE wrong_parcel)),
    ('each order ran the version that it was moved to',
     (SELECT count(*) FROM endings WHERE definition_version <> order_version OR status = 'COMPLETED' AND noticed <> (order_version = 1)::int)),
    ('no shipment unpaid outside a case', (SELECT count(*) FROM endings WHERE shipped > charged AND NOT has_case)),
    ('every completed order was charged, shipped and mailed',
     (SELECT count(*) FROM endings WHERE status = 'COMPLETED' AND (charged, shipped, mailed) <> (1, 1, 1))),
    ('each completion was announced once',
     (SELECT count(*) FROM endings
      LEFT JOIN (SELECT key AS saga_id, count(*) AS times FROM saga.event WHERE payload ->> 'state' = 'COMPLETED' GROUP BY key) announced
          USING (saga_id)
      WHERE coalesce(times, 0) <> (status = 'COMPLETED')::int)),
    ('no order completed after its cancel was applied',
     (SELECT count(*) FROM cancels JOIN endings USING (saga_id) WHERE disposition = 'applied' AND status = 'COMPLETED')),
    ('nothing stands of a cancelled order',
     (SELECT count(*) FROM endings WHERE status = 'CANCELLED' AND charged + shipped + mailed + noticed > 0)),
    ('no saga is stuck', (SELECT count(*) FROM endings WHERE status NOT IN ('COMPLETED', 'CANCELLED') AND NOT has_case)),
    ('no saga failed the sweep', (SELECT count(*) FROM saga_cases WHERE kind = 'error')),
    ('each order shows its saga''s state', (SELECT count(*) FROM endings WHERE order_status IS DISTINCT FROM state)),
    ('no version is missing from history', (SELECT sum(version) FROM saga_instances) - (SELECT count(*) FROM saga_history)),
    ('each payment agrees with its order, or has a case',
     (SELECT count(*) FROM payments
      WHERE cases = '{}' AND NOT (status = 'COMPLETED' AND standing = 1 AND NOT lacks_part OR status = 'CANCELLED' AND standing = 0))),
    ('no card was charged twice', (SELECT count(*) FROM payments WHERE made > 1)),
    ('no conflict without a cause', (SELECT count(*) FROM payments WHERE 'conflict' = ANY (cases) AND planted IS NULL)),
    ('no payment is an orphan', (SELECT count(*) FROM saga_orphans)),
    ('what is captured of a cart equals what shipped',
     (SELECT count(*) FROM cart_endings WHERE captured <> CASE WHEN capture_failed THEN 0 ELSE shipped END)),
    ('no parcel shipped twice', (SELECT count(*) - count(DISTINCT (cart, seller)) FROM parcels)),
    ('no parcel of other lines or to another address', (SELECT count(*) FROM parcels WHERE is_wrong)),
    ('a cart keeps its authorization if anything shipped, and only then',
     (SELECT count(*) FROM cart_endings WHERE authorizations <> (parcels > 0)::int)),
    ('a cart completes if anything shipped, and is cancelled if not',
     (SELECT count(*) FROM cart_endings WHERE status <> CASE parcels WHEN 0 THEN 'CANCELLED' ELSE 'COMPLETED' END AND NOT capture_failed)),
    ('no cart needs a person, unless its capture was refused',
     (SELECT count(*) FROM saga_cases WHERE saga_id LIKE 'c-%' AND closed_at IS NULL AND kind <> 'cancel_too_late'
                                        AND (kind, command) <> ('step_failed', 'capture'))),
    ('nothing shipped after its cancel was applied',
     (SELECT count(*) FROM cancels JOIN (SELECT cart AS saga_id FROM parcels UNION SELECT cart || '~>parcels.' || seller FROM parcels) sent
          USING (saga_id) WHERE disposition = 'applied')),
    ('no unit is oversold', (SELECT count(*) FROM units WHERE shipped > delivered)),
    ('stock adds up', (SELECT count(*) FROM units WHERE available + reserved + confirmed <> delivered
                         OR least(available, reserved, confirmed) < 0
                         OR reserved + confirmed NOT BETWEEN shipped AND shipped + in_review));

-- A run in which one of these never happened has shown too little.
CREATE VIEW happenings (name, times) AS
WITH made AS (SELECT DISTINCT saga_id, what FROM changes WHERE disposition = 'applied') VALUES
    ('completed', (SELECT count(*) FROM endings WHERE status = 'COMPLETED')),
    ('found no stock', (SELECT count(*) FROM endings WHERE reason = 'insufficient_stock')),
    ('cancelled by the buyer', (SELECT count(DISTINCT saga_id) FROM cancels JOIN endings USING (saga_id) WHERE disposition = 'applied')),
    ('paid another amount at the second try', (SELECT count(*) FROM endings JOIN made USING (saga_id) WHERE what = 'amount' AND charges = 1)),
    ('shipped as amended', (SELECT count(*) FROM endings JOIN made USING (saga_id) WHERE what IN ('lines', 'address') AND shipped = 1)),
    ('shipped under another version', (SELECT count(*) FROM endings WHERE order_version = 1 AND shipped = 1)),
    ('were past changing', (SELECT count(DISTINCT saga_id) FROM changes WHERE disposition IN ('too_late', 'refused'))),
    ('were carts captured in part', (SELECT count(*) FROM cart_endings WHERE captured > 0 AND parcels < 3)),
    ('were carts that shipped as amended', (SELECT count(*) FROM cart_endings JOIN made USING (saga_id) WHERE parcels > 0)),
    ('were carts cancelled among their parcels',
     (SELECT count(DISTINCT saga_id) FROM cancels JOIN cart_endings USING (saga_id)
      WHERE disposition IN ('applied', 'deferred') AND saga_id IN (SELECT parent_id FROM saga_instances))),
    ('went by the second carrier', (SELECT count(*) FROM parcels WHERE carrier = 'second_carrier')),
    ('refunded', (SELECT count(*) FROM endings WHERE charges > charged)),
    ('had a refund from the dashboard found', (SELECT count(*) FROM payments WHERE planted = 'refund' AND 'conflict' = ANY (cases))),
    ('had a partial one found', (SELECT count(*) FROM payments WHERE planted = 'partial refund' AND 'conflict' = ANY (cases))),
    ('had a late charge returned', (SELECT count(*) FROM payments WHERE planted = 'late charge' AND (made, standing) = (1, 0))),
    ('fell into doubt', (SELECT count(DISTINCT saga_id) FROM saga_history WHERE event IN ('unknown', 'lease_expired')));
