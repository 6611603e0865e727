-- Compares the providers' ledger, in the table entries, with the database. Each check counts its offenders.

CREATE TABLE ledger AS
SELECT saga_id, service, sum(change) AS standing, count(*) FILTER (WHERE change = 1) AS made, max(amount) AS amount
FROM entries WHERE provider = 'http' GROUP BY saga_id, service;

CREATE TABLE endings AS
SELECT i.saga_id, i.status, i.state, i.reason, i.version, o.status AS order_status, o.items,
       payment.made > 0 AND payment.amount IS DISTINCT FROM o.amount AS wrong_amount,
       coalesce(payment.made, 0) AS charges, coalesce(payment.standing, 0) AS charged,
       coalesce(shipping.standing, 0) AS shipped, coalesce(mail.standing, 0) AS mailed,
       i.saga_id IN (SELECT saga_id FROM saga_cases WHERE closed_at IS NULL AND kind <> 'cancel_too_late') AS has_case
FROM saga_instances i
LEFT JOIN orders o ON 'o-' || o.id = i.saga_id
LEFT JOIN ledger payment ON payment.saga_id = i.saga_id AND payment.service = 'payment'
LEFT JOIN ledger shipping ON shipping.saga_id = i.saga_id AND shipping.service = 'shipping'
LEFT JOIN ledger mail ON mail.saga_id = i.saga_id AND mail.service = 'mail'
WHERE i.definition = 'order';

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
           FROM endings, jsonb_to_recordset(items) AS line (sku text, quantity int) GROUP BY sku) l USING (sku);

CREATE VIEW offences (name, offenders) AS VALUES
    ('nothing happened twice', (SELECT count(*) FROM ledger WHERE made > 1 OR standing NOT IN (0, 1))),
    ('no effect without an order',
     (SELECT count(*) FROM ledger l WHERE NOT EXISTS (SELECT FROM orders o WHERE 'o-' || o.id = l.saga_id))),
    ('no order without a saga', (SELECT count(*) FROM orders) - (SELECT count(order_status) FROM endings)),
    ('no charge of another amount', (SELECT count(*) FROM endings WHERE wrong_amount)),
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
     (SELECT count(*) FROM endings WHERE status = 'CANCELLED' AND charged + shipped + mailed > 0)),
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
    ('no unit is oversold', (SELECT count(*) FROM units WHERE shipped > delivered)),
    ('stock adds up', (SELECT count(*) FROM units WHERE available + reserved + confirmed <> delivered
                         OR least(available, reserved, confirmed) < 0
                         OR reserved + confirmed NOT BETWEEN shipped AND shipped + in_review));

-- A run in which one of these never happened has shown too little.
CREATE VIEW happenings (name, times) AS VALUES
    ('completed', (SELECT count(*) FROM endings WHERE status = 'COMPLETED')),
    ('found no stock', (SELECT count(*) FROM endings WHERE reason = 'insufficient_stock')),
    ('cancelled by the buyer', (SELECT count(DISTINCT saga_id) FROM cancels WHERE disposition = 'applied')),
    ('refunded', (SELECT count(*) FROM endings WHERE charges > charged)),
    ('had a refund from the dashboard found', (SELECT count(*) FROM payments WHERE planted = 'refund' AND 'conflict' = ANY (cases))),
    ('had a partial one found', (SELECT count(*) FROM payments WHERE planted = 'partial refund' AND 'conflict' = ANY (cases))),
    ('had a late charge returned', (SELECT count(*) FROM payments WHERE planted = 'late charge' AND (made, standing) = (1, 0))),
    ('fell into doubt', (SELECT count(DISTINCT saga_id) FROM saga_history WHERE event IN ('unknown', 'lease_expired')));
