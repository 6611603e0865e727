-- Shared by the tests of attached tables, saga_explain and the recipes.
SET client_min_messages = warning;
SELECT * FROM no_plan();

CREATE FUNCTION report(id text, command text, outcome text) RETURNS text
RETURN (saga_advance(id, command, outcome)).state;

-- Claims the queue's next command and answers it.
CREATE FUNCTION answer(queue text, outcome text) RETURNS text LANGUAGE sql AS $$
    SELECT c.action || ' ' || r.state
    FROM saga_claim(ARRAY[queue]) c, saga_advance(c.saga_id, c.command, outcome, attempt => c.attempt) r
$$;

CREATE FUNCTION define_purchase(name text = 'purchase') RETURNS int RETURN saga_define(name, '{"steps": [
    {"name": "payment", "queue": "payments", "undo": "refund", "state": "PAID"},
    {"name": "shipping", "queue": "shipping", "pivot": true}]}');

CREATE FUNCTION complete(id text) RETURNS text
RETURN report(id, 'payment', 'succeeded') || ' ' || report(id, 'shipping', 'succeeded');
