-- What 0.1.0 accepted and later releases do not: first, definitions.
SELECT saga_restock('SKU-OLD', 10);
SELECT saga_define('bare_number', '{"steps": [
    {"name": "stock", "hold": "$.input.items", "ttl": "10"},
    {"name": "approval", "wait": "5 seconds"},
    {"name": "allocation", "confirm": "stock"}]}');
SELECT saga_define('loose', '{"deadline": "30 days", "steps": [
    {"name": "stock", "hold": "$.input.items", "ttl": "1,5 hours"},
    {"name": "payment", "queue": "$.input.psp", "action": " charge ", "undo": " refund ",
     "args": {"amount": " $.input.amount"}},
    {"name": "approval", "wait": "1 hour"},
    {"name": "allocation", "confirm": "stock"}]}');
SELECT saga_start('loose', 'loose-in-flight', '{"items": [{"sku": "SKU-OLD", "quantity": 1}]}');

-- A double click. The worker was killed while it charged for the first.
SELECT saga_define('twins', '{"steps": [
    {"name": "payment", "queue": "cards", "action": "authorize", "undo": "refund", "timeout": "1 hour"},
    {"name": "capture", "queue": "cards", "action": "capture", "pivot": true}]}');
SELECT saga_start('twins', 'twin-sent', '{"payment_intent": "pi_twins"}');
SELECT saga_id FROM saga_claim('{cards}', 1);
SELECT saga_start('twins', 'twin-unsent', '{"payment_intent": "pi_twins"}');

-- Events with no mark of their depth: a key whose oldest stays leased, and two more behind its backlog.
SELECT count(saga_emit('backlog', CASE WHEN n <= 20000 THEN 'hot' ELSE 'k' || n % 2 END, to_jsonb(n)))
FROM generate_series(1, 20050) n;
SET saga.time_shift = '1 year';
SELECT id FROM saga_claim_events('{backlog}', 1);
RESET saga.time_shift;

-- A privilege that roles.sql let this role pass on.
SET ROLE reader;
GRANT EXECUTE ON FUNCTION saga_grant(name, text) TO bi;
RESET ROLE;
