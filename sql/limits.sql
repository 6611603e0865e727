\set ECHO none
\i sql/include/prelude.sql
-- Each limit is reached, and then passed by one.
CREATE FUNCTION list(length int, element text) RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_agg(format(element, n)::jsonb) FROM generate_series(1, length) n);
CREATE FUNCTION padding(bytes int) RETURNS jsonb LANGUAGE sql RETURN jsonb_build_object('pad', repeat('x', bytes));
SELECT saga_define('one', '{"steps": [{"name": "a", "queue": "q", "undo": null, "timeout": "10 minutes"}]}');

-- Ids count bytes.
SELECT disposition FROM saga_start('one', repeat('x', 200));
SELECT fails('54000', $$SELECT saga_start('one', repeat('x', 201))$$);
SELECT fails('54000', $$SELECT saga_advance(repeat('x', 200), 'a', 'pending', event_id => repeat('x', 201))$$);
SELECT fails('54000', $$SELECT saga_restock(repeat('x', 201), 1)$$);

-- Steps
SELECT saga_define('long', jsonb_build_object('steps', list(200, '{"name": "s%s", "queue": "long", "undo": "u"}')));
SELECT fails('54000', $$SELECT saga_define('long', jsonb_build_object('steps', list(201, '{"name": "s%s", "sleep": "1 s"}')))$$);
SELECT fails('54000', $$SELECT saga_define('long', jsonb_build_object('steps', jsonb_build_array(
    jsonb_build_object('name', 'p', 'parallel', list(201, '{"name": "s%s", "sleep": "1 s"}')))))$$);
SELECT disposition FROM saga_start('long', 'long');
SELECT state, count(*) FROM saga_advance_many(list(200, '{"saga_id": "long", "command": "s%s", "outcome": "succeeded"}'))
GROUP BY state ORDER BY state;

-- Inputs and results
SELECT disposition FROM saga_start('one', 'big', padding(1048000));
SELECT disposition FROM saga_start('one', 'big', padding(1048000));
SELECT fails('54000', $$SELECT saga_start('one', 'bigger', padding(1048577))$$);
SELECT fails('54000', $$SELECT saga_start('one', 'bigger', '{}', padding(1048577))$$);
SELECT fails('54000', $$SELECT saga_advance('big', 'a', 'succeeded', padding(1048577))$$);
SELECT disposition, state FROM saga_advance('big', 'a', 'succeeded', padding(1048000));
SELECT disposition FROM saga_start('one', 'digits', list(8, '1e131000'));
SELECT fails('54000', $$SELECT saga_start('one', 'more digits', list(9, '1e131000'))$$);
SELECT disposition FROM saga_start('one', 'deep', (repeat('[', 1000) || repeat(']', 1000))::jsonb);
SELECT fails('54000', $$SELECT saga_start('one', 'deeper', (repeat('[', 1001) || repeat(']', 1001))::jsonb)$$);

-- Payloads
SELECT saga_define('four', jsonb_build_object('steps', jsonb_build_array(jsonb_build_object(
    'name', 'a', 'queue', 'wide', 'undo', NULL, 'args', list(4, '"$.input.pad"')))));
SELECT saga_define('five', jsonb_build_object('steps', jsonb_build_array(jsonb_build_object(
    'name', 'a', 'queue', 'wide', 'undo', NULL, 'args', list(5, '"$.input.pad"')))));
SELECT state FROM saga_start('four', 'four', padding(1048000));
SELECT fails('54000', $$SELECT saga_start('five', 'five', padding(1048000))$$);

-- Holds
SELECT sum(saga_restock('S' || n, 1)) FROM generate_series(1, 1000) n;
SELECT fails('54000', $$SELECT saga_hold('h', list(1001, '{"sku": "S%s", "quantity": 1}'))$$);
SELECT outcome FROM saga_hold('h', list(1000, '{"sku": "S%s", "quantity": 1}'), '5 years');
SELECT fails('54000', $$SELECT saga_hold('h2', list(1, '{"sku": "S%s", "quantity": 1}'), '5 years 3 days')$$);
SELECT sum(available), sum(reserved) FROM saga_stock;

-- Batches and claims
SELECT fails('54000', $$SELECT saga_start_many(list(10001, '{"definition": "one", "saga_id": "m%s"}'))$$);
SELECT disposition, count(*) FROM saga_start_many(list(10000, '{"definition": "one", "saga_id": "m%s"}')) GROUP BY 1;
SELECT fails('54000', $$SELECT saga_claim('{q}', 10001)$$);
SELECT count(*) FROM saga_claim('{q}', 10000);
SELECT fails('54000', $$SELECT saga_advance_many(list(10001, '{"saga_id": "m%s", "command": "a", "outcome": "succeeded"}'))$$);
SELECT state, count(*) FROM saga_advance_many(list(10000, '{"saga_id": "m%s", "command": "a", "outcome": "succeeded"}')) GROUP BY 1;
ROLLBACK;
