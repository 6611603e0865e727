-- The amount and the results that a saga step collects from its children.
SET client_min_messages = warning;
SELECT no_plan();

CREATE FUNCTION split(child text, patch jsonb = '{"require": "any", "pivot": true}') RETURNS jsonb
RETURN jsonb_build_object('name', 'parts', 'saga', child, 'each', '$.input.parts') || patch;
CREATE FUNCTION priced(VARIADIC steps jsonb[]) RETURNS jsonb
RETURN jsonb_build_object('amount', 'lax $.input.amount', 'currency', 'lax $.input.currency', 'steps', to_jsonb(steps));
CREATE FUNCTION capture(patch jsonb = '{}') RETURNS jsonb
RETURN '{"name": "capture", "queue": "payments", "args": "$.results.parts.amount"}' || patch;
CREATE FUNCTION room() RETURNS jsonb RETURN priced('{"name": "book", "queue": "shipping", "undo": "cancel", "args": {}}');

SELECT saga_define('parcel', priced('{"name": "label", "queue": "shipping", "pivot": true}')),
       saga_define('gift', '{"steps": [{"name": "label", "queue": "shipping", "pivot": true}]}'),
       saga_define('room', room()),
       saga_define('seller', priced(split('parcel'))),
       saga_define('region', priced('{"name": "only", "saga": "seller", "pivot": true}')),
       saga_define('cart', priced(split('parcel'), capture())),
       saga_define('gifts', priced(split('gift'), capture())),
       saga_define('mall', priced(split('seller'), capture())),
       saga_define('world', priced(split('region'), capture())),
       saga_define('trip', priced(split('room', '{}'), '{"name": "approval", "wait": "1 hour"}', capture('{"pivot": true}'))) \gset

-- The carrier refuses the parcels that say so.
CREATE FUNCTION ship(reply jsonb = '{}') RETURNS bigint
RETURN (SELECT count(saga_advance(saga_id, command, CASE WHEN payload ? 'refused' THEN 'rejected' ELSE 'succeeded' END,
                                  reply, attempt))
        FROM saga_claim('{shipping}', 100));
CREATE FUNCTION captured(id text) RETURNS text
RETURN coalesce((SELECT payload::text FROM saga_claim('{payments}') WHERE saga_id = id),
                (SELECT 'a case on ' || command FROM saga_cases WHERE saga_id = id));
CREATE FUNCTION captures(definition text, id text, parts jsonb, result jsonb = '{}') RETURNS text LANGUAGE sql AS $$
    SELECT saga_start(definition, id, jsonb_build_object('parts', parts));
    SELECT ship(result);
    SELECT captured(id);
$$;

SELECT is(captures('mall', 'nested', '[{"amount": 33, "parts": [{"amount": 10}, {"amount": 20, "refused": true}]},
                                       {"amount": 5, "parts": [{"amount": 5}]}]'),
          '18', 'a grandchild that failed is not paid for');
SELECT is(captures('world', 'deep', '[{"amount": 30, "parts": [{"amount": 10}, {"amount": 20, "refused": true}]}]'),
          '10', 'nor is one a level further down');
SELECT is(captures('mall', 'negative', '[{"amount": 15, "parts": [{"amount": 10}, {"amount": 20, "refused": true}]}]'),
          'a case on capture', 'failed items that cost more than their parent leave no amount');

SELECT saga_start('mall', 'dropped', '{"parts": [{"amount": 30, "parts": [{"amount": 10}, {"amount": 20}]}]}'),
       saga_cancel('dropped~>parts.0~>parts.1'),
       saga_amend('dropped', '{"parts": [{"amount": 10, "parts": [{"amount": 10}, {"amount": 0}]}]}'), ship() \gset
SELECT is(captured('dropped'), '10', 'an item that was cancelled and amended to nothing is not taken off twice');

SELECT is(captures('cart', 'same', '[{"amount": 1, "currency": "usd"}, {"amount": 2, "currency": "USD"}, {},
                                     {"amount": 4, "currency": "KRW", "refused": true}]'),
          '3', 'one currency adds up');
SELECT is(captures('cart', 'mixed', '[{"amount": 1, "currency": "USD"}, {"amount": 2, "currency": "KRW"}]'),
          'a case on capture', 'two do not');
SELECT is(captures('gifts', 'unpriced', '[{"amount": 1}]'), 'a case on capture', 'a definition with no amount is not free');
SELECT is(captures('cart', 'huge', '[{"amount": 9000000000000000000}, {"amount": 9000000000000000000}]'),
          'a case on capture', 'a sum past a bigint does not refuse the last report');

SELECT saga_start('trip', 'trip', '{"parts": [{"amount": 10}, {"amount": 20}]}') \gset
SELECT is(disposition, 'applied', 'a price can change while the children work')
FROM saga_amend('trip', '{"parts": [{"amount": 10}, {"amount": 15}]}');
SELECT ship() \gset
SELECT is(disposition || ': ' || reason, 'too_late: Step "parts" has added up its children''s amounts, and one would change.',
          'but not once it has been added up')
FROM saga_amend('trip', '{"parts": [{"amount": 10}, {"amount": 5}]}');
SELECT is(disposition, 'applied', 'though other fields can')
FROM saga_amend('trip', '{"parts": [{"amount": 10, "guest": "Kim"}, {"amount": 15}]}');
SELECT is(disposition, 'refused', 'nor can a migration change it')
FROM saga_migrate('trip~>parts.0', saga_define('room', room() || '{"amount": 1}'), 'a flat price');
SELECT is(disposition, 'applied', 'though one that keeps the amount is made')
FROM saga_migrate('trip~>parts.0', saga_define('room', room() || '{"labels": {"kind": "room"}}'), 'a label');
SELECT saga_advance('trip', 'approval', 'succeeded') \gset
SELECT is(captured('trip'), '25', 'so the capture agrees with the children');

SELECT saga_define('whole', priced(split('parcel', '{"pivot": true}'), capture())) \gset
SELECT is(captures('whole', 'half', '[{"amount": 1}, {"amount": 2, "refused": true}]'), 'a case on parts', 'all were required');
SELECT saga_resolve('half', 'parts', 'succeeded', 'the buyer agrees', '{"amount": 1}') \gset
SELECT is(captured('half'), '1', 'and an operator goes on with what shipped');

CREATE FUNCTION label_of(bytes int) RETURNS jsonb RETURN jsonb_build_object('pdf', repeat('x', bytes));
CREATE FUNCTION listed(id text, path jsonpath) RETURNS int
RETURN (SELECT jsonb_array_length(jsonb_path_query_array(data, path)) FROM saga_data
        WHERE saga_id = id AND command = 'parts' AND kind = 'result');
SELECT jsonb_agg('{"amount": 1}'::jsonb) AS five FROM generate_series(1, 5) \gset
SELECT is(captures('cart', 'large', :'five', label_of(800000)), '5', 'results within 4 MB');
SELECT is(listed('large', '$.succeeded.results'), 5, 'are all listed');
SELECT is(captures('cart', 'larger', :'five', label_of(900000)), '5', 'larger ones do not stop the capture');
SELECT is(ARRAY[listed('larger', '$.succeeded.saga_id'), listed('larger', '$.succeeded.results')], '{5,0}',
          'and are all left out');

SELECT finish();
