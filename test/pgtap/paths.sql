-- Paths that meet a result without the value, an optional value, and a large input.
\ir include/harness.sql
SELECT plan(15);

SELECT saga_define('capture', '{"steps": [
    {"name": "payment", "queue": "payments", "pivot": true},
    {"name": "capture", "queue": "captures", "args": {"id": "$.results.payment.id"}}]}');
SELECT FROM saga_start('capture', 'bare');
SELECT is(status, 'NEEDS_REVIEW', 'a success without the result stops the step that reads it')
FROM saga_advance('bare', 'payment', 'succeeded');
SELECT is(status, 'NEEDS_REVIEW', 'and a retry alone does not help') FROM saga_resolve('bare', 'capture', 'retry', 'again');
SELECT is(disposition, 'duplicate', 'nor does vouching without a result') FROM saga_resolve('bare', 'payment', 'succeeded', 'seen');
SELECT is(disposition, 'applied', 'an operator can supply the result')
FROM saga_resolve('bare', 'payment', 'succeeded', 'from the dashboard', '{"id": "P-1"}');
SELECT is(status, 'RUNNING', 'after which the retry goes on') FROM saga_resolve('bare', 'capture', 'retry', 'again');
SELECT is(disposition, 'duplicate', 'with no step stopped, a result stands')
FROM saga_resolve('bare', 'payment', 'succeeded', 'a slip', '{"id": "P-2"}');
SELECT results_eq($$SELECT command, payload FROM saga_claim('{payments, captures}', 10)$$,
                  $$VALUES ('capture', '{"id": "P-1"}'::jsonb)$$, 'only the capture is sent, with that result');
SELECT is(count(*), 0::bigint, 'and no case is left') FROM saga_cases WHERE closed_at IS NULL;

SELECT saga_define('optional', '{"steps": [{"name": "coupon", "wait": "1 hour", "when": "lax exists($.input.coupon)"}]}');
SELECT is(status, 'COMPLETED', 'lax exists() skips for a missing key') FROM saga_start('optional', 'without');
SELECT is(status, 'RUNNING', 'and runs for a present one') FROM saga_start('optional', 'with', '{"coupon": "A"}');
SELECT saga_define('strict', '{"steps": [{"name": "coupon", "wait": "1 hour", "when": "exists($.input.coupon)"}]}');
SELECT is(status, 'NEEDS_REVIEW', 'a strict one opens a case') FROM saga_start('strict', 'strict');
SELECT alike(data ->> 'message', '%a value is missing%', 'that says why') FROM saga_data WHERE saga_id = 'strict' AND kind = 'error';

SELECT saga_define('modes', '{"steps": [{"name": "send", "queue": "modes", "undo": null,
    "args": ["$.input.a", "strict $.input.a", "lax $.input.b", "strictly $5"]}]}');
SELECT FROM saga_start('modes', 'modes', '{"a": 1}');
SELECT is(payload, '[1, 1, null, "strictly $5"]', 'a path in args may name either mode') FROM saga_claim('{modes}');

-- The last step measures the backend while the call that ran all the others is still going.
CREATE FUNCTION public.measure(command jsonb) RETURNS jsonb LANGUAGE sql
RETURN (SELECT to_jsonb(sum(total_bytes)) FROM pg_backend_memory_contexts);
CREATE TEMP TABLE large AS
SELECT jsonb_build_object('wanted', false, 'lines', jsonb_agg(jsonb_build_object('n', n))) AS input FROM generate_series(1, 2000) n;
SELECT saga_define('long', jsonb_build_object('steps',
    jsonb_agg(jsonb_build_object('name', 's' || n, 'wait', '1 s', 'when', '$.input.wanted'))
    || '{"name": "measure", "function": "public.measure", "undo": null, "args": null}'))
FROM generate_series(1, 100) n;
SELECT public.measure(NULL) AS before \gset
SELECT is(status, 'COMPLETED', 'a hundred conditions read a large input') FROM large, saga_start('long', 'long', input);
SELECT cmp_ok(data::numeric - :before, '<', 2.0 * 100 * pg_column_size(input || '{}'), 'and each keeps at most about a copy of it')
FROM saga_data, large WHERE saga_id = 'long' AND command = 'measure' AND kind = 'result';

SELECT finish();
