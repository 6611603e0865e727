-- Amends, migrates and extends sagas of fill.sql, and then leaves them as they were.
BEGIN;
CREATE TEMP TABLE replayed AS
SELECT r.* FROM saga_history h, saga_replay(h.saga_id, h.version) r WHERE h.definition = 'order';

SELECT id, disposition
FROM unnest('{payment-queued,payment-leased,payment-pending,payment-unknown,paid,compensating}'::text[]) id,
     saga_amend(id, '{"amount": 100}');
SELECT id, disposition FROM unnest('{shipping-retried,shipped}'::text[]) id, saga_amend(id, '{"buyer": "b"}');
SELECT disposition FROM saga_amend('paid', '{"items": [{"sku": "SKU-A", "quantity": 3}]}');
SELECT items FROM saga_holds WHERE saga_id = 'paid';
SELECT saga_extend(saga_id, command, attempt, '1 day') > now() + '23 hours' FROM shop.leased;

SELECT saga_define(name, jsonb_set(jsonb_set(jsonb_set(definition, '{steps,1,undo}', '"void"'),
                                             '{steps,1,args}', '{"sum": "$.input.amount"}'),
                                   '{steps,4,args}', '{"to": "$.input.buyer"}'))
FROM saga_definitions WHERE name = 'order';
SELECT m.disposition, count(*) FROM saga_instances i, saga_migrate(i.saga_id, 2, 'mended') m
WHERE i.definition = 'order' GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM (TABLE replayed EXCEPT SELECT r.* FROM replayed p, saga_replay(p.saga_id, p.version) r) changed;

SELECT saga_id, command, action, right(idempotency_key, 2), payload FROM saga_claim('{payments,shipping,mail}', 100)
WHERE definition = 'order' ORDER BY saga_id COLLATE "C";
ROLLBACK;
