-- saga_simulate
\pset format unaligned
SELECT saga_define('order', '{"steps": [{"name": "receipt", "queue": "mail", "pivot": true}]}');
SELECT saga_define('order', '{"deadline": "30 minutes", "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "10 minutes"},
    {"name": "payment", "queue": "payments", "lookup": "find", "undo": "refund", "undo_lookup": "find_refund"},
    {"name": "allocation", "confirm": "inventory"},
    {"name": "shipping", "queue": "shipping", "lookup": "find", "pivot": true}]}');

-- The latest version. Without a fault there is one ending.
SELECT * FROM saga_simulate('order', 0);
SELECT status, reason, standing, cases, participants FROM saga_simulate('order', 1) ORDER BY 1, 2, 3, 4;

CREATE TEMP TABLE ending AS SELECT * FROM saga_simulate('order', max_time => '10 minutes') WITH ORDINALITY;

-- Charged, shipped late, needs review.
SELECT faults, participants, unnest(story) FROM ending
WHERE reason = 'cancelled' AND standing = '{inventory,payment,shipping}';

-- Endings are distinct and in the order of their stories. Only other participants leave an effect unseen.
SELECT bool_and(complete) AS complete, max(faults) AS faults,
       count(*) = count(DISTINCT (status, reason, standing, cases)) AS are_distinct,
       array_agg(ordinality ORDER BY faults, cardinality(story), ordinality) = array_agg(ordinality ORDER BY ordinality) AS in_order,
       bool_or(status = 'CANCELLED' AND standing <> '{}') AS some_unseen,
       bool_or(status = 'CANCELLED' AND standing <> '{}' AND 'well_behaved' = ANY (participants)) AS well_behaved_unseen
FROM ending;

-- A draft is not stored, and its functions need not exist yet. This one sleeps longer than it holds.
SELECT status, reason, standing, story FROM saga_simulate(jsonb '{"steps": [
    {"name": "seat", "hold": "$.input.seats", "ttl": "10 minutes"},
    {"name": "points", "function": "shop.spend", "undo": "shop.give_back"},
    {"name": "cooling_off", "sleep": "1 hour"},
    {"name": "keep", "confirm": "seat"}]}', 0);
SELECT (SELECT count(*) FROM saga_definitions) AS definitions, (SELECT count(*) FROM saga_instances) AS sagas;

-- A driver's parameter has no type, and so arrives as text.
PREPARE draft AS SELECT status FROM saga_simulate($1, 0);
EXECUTE draft('order');
EXECUTE draft(E'\n {"steps": [{"name": "a", "sleep": "1 s"}]}' || repeat(' ', 300));
EXECUTE draft(to_jsonb('{"steps": [{"name": "a", "sleep": "1 s"}]}'::text)::text);
EXECUTE draft('{"steps": [{"name": "a", "sleep": "1 s"},]}');
EXECUTE draft('{"steps": [{"name": "a", "sleep": "10"}]}');

-- A condition goes both ways, and a step with "undo": null leaves nothing standing.
SELECT status, standing FROM saga_simulate(jsonb '{"steps": [
    {"name": "check", "queue": "q", "undo": null},
    {"name": "gift", "queue": "q", "undo": "unwrap", "when": "$.input.gift == true"}]}', 0);

-- A step under "on_reject" is amended, an optional one is passed over, and silence lets a wait go on.
SELECT status, reason, standing, faults FROM saga_simulate(jsonb '{"steps": [
    {"name": "gift", "queue": "q", "undo": "unwrap", "args": {}, "optional": true},
    {"name": "objection", "wait": "$.input.until", "on_timeout": "continue"}]}', 1) ORDER BY 1, 2, 3, 4;
SELECT unnest(story) FROM saga_simulate(jsonb '{"steps": [
    {"name": "payment", "queue": "q", "undo": "refund", "args": {"card": "$.input.card"},
     "on_reject": {"wait": "10 minutes"}}]}')
WHERE cases = '{"payment: conflict"}' AND standing = '{payment}' AND status = 'NEEDS_REVIEW' AND reason = 'payment_unknown';

-- Children are simulated with their parent, two for a list.
SELECT saga_define('parcel', '{"steps": [{"name": "label", "queue": "q", "lookup": "find", "pivot": true}]}');
CREATE TEMP TABLE cart AS SELECT * FROM saga_simulate(jsonb '{"steps": [
    {"name": "points", "function": "shop.spend", "undo": "shop.give_back"},
    {"name": "parcels", "saga": "parcel", "each": "$.input.sellers", "pivot": true}]}', 1, '10 minutes');
SELECT status, reason, standing, cases FROM cart ORDER BY 1, 2, 3, 4;
SELECT unnest(story) FROM cart WHERE faults = 0;
SELECT saga_define('brief', '{"steps": [{"name": "pause", "sleep": "1 s"}]}');
SELECT status FROM saga_simulate((
    SELECT jsonb_build_object('steps', jsonb_agg(jsonb_build_object('name', 's' || n, 'saga', 'brief')))
    FROM generate_series(1, 64) n));

-- Stopping early.
CREATE FUNCTION pg_temp.many(steps int, step jsonb) RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_agg(step || jsonb_build_object('name', 's' || n)) FROM generate_series(1, steps) n);
CREATE TEMP TABLE wide AS
SELECT jsonb_build_object('steps', jsonb_build_array(jsonb_build_object(
           'name', 'all', 'parallel', pg_temp.many(199, '{"queue": "q", "undo": "u"}')))) AS definition;

SELECT count(*) FROM wide, saga_simulate(definition, max_time => '50 ms');
SELECT count(*) FROM wide, saga_simulate(definition, max_time => '1 hour');
SELECT count(*), bool_or(complete) AS complete
FROM saga_simulate(jsonb_build_object('steps', pg_temp.many(10,
         '{"function": "shop.f", "undo": "shop.g", "when": "$.input.x == 1"}')), 0, '1 hour');

BEGIN;
SET LOCAL statement_timeout = '100 ms';
SELECT count(*) FROM saga_simulate('order', 6, '1 hour');
ROLLBACK;
SELECT sum(total_bytes) < 32 * 1024 * 1024 AS memory_is_back FROM pg_backend_memory_contexts;

-- Mistakes.
SELECT saga_simulate('odrer');
SELECT saga_simulate('{"steps": []}');
SELECT saga_simulate(jsonb '{"steps": [{"name": "payment", "queue": "payments"}]}');
SELECT saga_simulate(NULL);
SELECT saga_simulate(NULL::jsonb);
SELECT saga_simulate('order', NULL);
SELECT saga_simulate('order', -1);
SELECT saga_simulate('order', 7);
SELECT saga_simulate('order', 1, NULL);
SELECT saga_simulate('order', 1, '0');

-- It needs a grant, and no more than that.
CREATE ROLE regress_saga_author;
SET ROLE regress_saga_author;
SELECT status FROM saga_simulate('order', 0);
RESET ROLE;
SELECT saga_grant('regress_saga_author', 'admin');
SET ROLE regress_saga_author;
SELECT status FROM saga_simulate('order', 0);
RESET ROLE;
DROP OWNED BY regress_saga_author;
DROP ROLE regress_saga_author;
