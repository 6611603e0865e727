-- What the definitions of fill.sql do. Every later release must print the same.
BEGIN;
SELECT r.saga_id, r.state FROM unnest('{bare_number,loose}'::text[]) name,
    saga_start(name, name, '{"items": [{"sku": "SKU-OLD", "quantity": 1}], "psp": "toss", "amount": 5}') r;
SELECT saga_id, round(extract(epoch FROM expires_at - started_at))
FROM saga_holds JOIN saga_instances USING (saga_id) WHERE definition IN ('bare_number', 'loose') ORDER BY 1;
SELECT c.saga_id, c.queue, c.action, c.payload, r.state
FROM saga_claim('{$.input.psp}', 10) c, saga_advance(c.saga_id, c.command, 'succeeded', '{}', c.attempt) r ORDER BY 1;
SELECT (saga_cancel('loose-in-flight')).state;
SELECT saga_id, queue, action FROM saga_claim('{$.input.psp}', 10);
ROLLBACK;
