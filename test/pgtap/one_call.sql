-- What a single call must not miss, ignore or read.
\ir include/business.sql

SELECT saga_restock('last one', 1);
SELECT saga_define('replacement', '{"steps": [{"name": "stock", "hold": "$.input.items"}, {"name": "ok", "wait": "1 hour"},
                                              {"name": "keep", "confirm": "stock"}]}');
CREATE FUNCTION nothing(command jsonb) RETURNS jsonb RETURN '{}'::jsonb;
CREATE FUNCTION reorder(command jsonb) RETURNS jsonb RETURN to_jsonb(saga_start('replacement', 'second', command -> 'payload'));
SELECT saga_define('original', '{"steps": [{"name": "promise", "function": "public.nothing", "undo": "public.reorder"},
    {"name": "stock", "hold": "$.input.items"}, {"name": "ok", "wait": "1 hour"}, {"name": "keep", "confirm": "stock"}]}');
SELECT saga_start('original', 'first', '{"items": [{"sku": "last one", "quantity": 1}]}'), saga_cancel('first');
SELECT is(status, 'RUNNING', 'a function step finds the stock that its call has just released') FROM saga_instances WHERE saga_id = 'second';
SELECT is((available, reserved), (0::bigint, 1::bigint), 'once') FROM saga_stock;

SELECT saga_define('parcel', '{"steps": [{"name": "pay", "queue": "pay", "pivot": true, "args": {"n": "$.input.n"}},
                                         {"name": "ship", "queue": "ship"}]}');
SELECT saga_start('parcel', 'p', jsonb_build_object('n', 1, 'notes', (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 20000) n)));
CREATE FUNCTION large_values_read() RETURNS bigint
RETURN (SELECT pg_stat_get_xact_numscans(indexrelid) FROM pg_index JOIN pg_class ON indrelid = reltoastrelid WHERE oid = 'saga.history'::regclass);
BEGIN;
SELECT large_values_read() AS before \gset
SELECT is(payload, '{"n": 1}', 'a step with args gets them') FROM saga_claim('{pay}');
SELECT is(large_values_read(), :before::bigint, 'and its claim does not read the input');
SELECT report('p', 'pay', 'succeeded');
SELECT is(length(payload ->> 'notes'), 640000, 'a step without gets all of it') FROM saga_claim('{ship}');
SELECT cmp_ok(large_values_read(), '>', :before::bigint, 'which that count shows');
COMMIT;

SELECT is(state, 'NEEDS_REVIEW', 'a command that no worker can send stops its saga')
FROM saga_advance('p', 'ship', 'error', '{"message": "no such action"}', attempt => 1);
SELECT is(kind, 'error', 'with a case') FROM saga_cases WHERE saga_id = 'p';
SELECT throws_ok(format($$SELECT saga_resolve('p', 'ship', %L, 'new address', '{"to": "new"}')$$, resolution), 'SG007', NULL,
                 resolution || ' refuses a result that it would ignore') FROM unnest('{retry,accept}'::text[]) resolution;
SELECT is(disposition, 'applied', 'JSON null is no result') FROM saga_resolve('p', 'ship', 'retry', 'mended', 'null');

SELECT ok(ok, 'the clock is sound') FROM saga_health WHERE check_name = 'clock';
SET saga.time_shift = '9 hours';
SELECT saga_start('parcel', 'ahead', '{"n": 1}'), saga_claim('{ship}');
RESET saga.time_shift;
SELECT matches(detail, '^Sagas dated in the future: 2, the furthest by 0[89]:.*"ahead"', 'saga_health names a start and a claim from a clock that was ahead')
FROM saga_health WHERE check_name = 'clock' AND NOT ok;

SELECT * FROM finish();
