-- What each view shows of a known history.
\ir include/shop.sql
\ir include/shows.sql
SELECT * FROM no_plan();

SELECT shows('SELECT saga_id, state, user_status, reason, finished FROM saga_instances ORDER BY started_at', '{
    o-done COMPLETED confirmed - true,
    o-declined CANCELLED cancelled payment_rejected true,
    o-refunded CANCELLED cancelled shipping_rejected true,
    o-17 NEEDS_REVIEW needs_attention shipping_rejected false,
    o-late COMPENSATING cancelling payment_succeeded_but_hold_lost false,
    o-doubt PAYMENT_UNKNOWN processing - false,
    o-held INVENTORY_HELD processing - false,
    o-fresh INVENTORY_HELD processing - false}', 'saga_instances');

SELECT is(extract(minute FROM updated_at - state_since)::int, 7, 'another "unknown" does not restart the time in a state')
FROM saga_instances WHERE saga_id = 'o-doubt';

SELECT shows($$SELECT step_number, step, kind, status, succeeded, executions, lookups, undo_executions, last_worker,
                      last_attempt_at IS NOT NULL AS attempted
               FROM saga_steps WHERE saga_id = 'o-refunded' ORDER BY step_number$$, '{
    1 inventory hold undone true 1 0 1 - true,
    2 payment queue undone true 1 1 1 worker-1 true,
    3 allocation confirm succeeded true 1 0 0 - true,
    4 shipping queue rejected false 1 0 0 worker-1 true,
    5 receipt queue not_started false 0 0 0 - false}', 'saga_steps');

SELECT shows($$SELECT event, command, attempt, mode, state, worker FROM saga_history
               WHERE saga_id = 'o-doubt' AND (command = 'payment' OR version = 1) ORDER BY version$$, '{
    started - - - ACCEPTED -,
    unknown payment 1 execute PAYMENT_UNKNOWN worker-1,
    unknown payment 2 lookup PAYMENT_UNKNOWN worker-1}', 'saga_history');

SELECT shows($$SELECT kind, command FROM saga_data WHERE saga_id = 'o-refunded' AND data::text ~ 'PRIVATE'
               ORDER BY version, kind$$, '{
    input -, meta -, payload payment, error payment, result payment, error shipping, note -, result payment.undo}',
    'saga_data');

SELECT shows('SELECT saga_id, command, queue, mode, attempt, worker FROM saga_outbox ORDER BY saga_id', '{
    o-doubt payment payments lookup 2 -,
    o-fresh payment payments execute 0 -,
    o-held payment payments execute 0 -,
    o-late payment.undo payments execute 0 -}', 'saga_outbox');

DO $$ BEGIN PERFORM saga_receive('mailer', 'event-9'); END $$;
SELECT shows($$SELECT saga_id, consumer, event_id FROM saga_inbox WHERE saga_id IS NULL OR saga_id = 'o-doubt'
               ORDER BY 1, 3$$, '{o-doubt payment event-1, o-doubt payment event-2, - mailer event-9}', 'saga_inbox');

SELECT shows('SELECT saga_id, command, kind, owner, resolution FROM saga_cases ORDER BY saga_id',
             '{o-17 payment.undo undo_failed - -, o-late inventory hold_lost - -}', 'saga_cases');

SELECT shows('TABLE saga_stock', '{SKU-A 96 3 1 0}', 'saga_stock');
SELECT is(items, '[{"sku": "SKU-A", "quantity": 1}]', 'saga_holds lists the items, under the step''s effect_id')
FROM saga_holds WHERE hold_id = (SELECT effect_id FROM saga_steps WHERE saga_id = 'o-held' AND step = 'inventory');

SELECT shows('SELECT definition, state, sagas, floor(oldest_seconds / 60) FROM saga_backlog ORDER BY state', '{
    order COMPENSATING 1 0,
    order INVENTORY_HELD 2 7,
    order NEEDS_REVIEW 1 11,
    order PAYMENT_UNKNOWN 1 7}', 'saga_backlog');

SELECT shows('SELECT saga_id, step, stale_after_seconds, floor(overdue_seconds / 60) FROM saga_overdue ORDER BY 1',
             '{o-doubt payment 240 3, o-held payment 240 3}', 'saga_overdue has one row a saga, for its earliest limit');

SELECT shows($$SELECT step, day = current_date - 1 AS yesterday, sagas, executions, lookups, effects, rejections,
                      unknowns, undo_executions, undos, answered, floor(avg_seconds / 60) AS mean,
                      floor(max_seconds / 60) AS longest
               FROM saga_effects WHERE step IN ('payment', 'shipping') ORDER BY step$$, '{
    payment true 8 6 2 4 1 3 2 1 5 2 11,
    shipping true 3 3 0 1 2 0 0 0 3 0 0}', 'saga_effects');

-- A claim does not touch the saga's row.
CREATE TABLE claimed AS SELECT * FROM saga_claim('{payments}', 4, 'worker-2') WHERE saga_id = 'o-held';
SELECT shows($$SELECT saga_id, executions, lookups, last_worker FROM saga_steps
               WHERE effect_id = (SELECT effect_id FROM claimed)$$, '{o-held 1 0 worker-2}', 'a running lease counts');
SELECT is((worker, due_at), ('worker-2'::text, (SELECT expires_at FROM claimed)), 'and shows in saga_outbox')
FROM saga_outbox WHERE saga_id = 'o-held';

DO $$ BEGIN PERFORM saga_advance('o-declined', 'payment', 'succeeded'); END $$;
SELECT shows($$SELECT effects, late_effects FROM saga_effects WHERE step = 'payment'$$, '{5 1}', 'a late effect counts');

DO $$
BEGIN
    PERFORM saga_define('order', '{"steps": [
        {"name": "inventory", "hold": "$.input.items", "state": "INVENTORY_HELD", "stale_after": "5 minutes"},
        {"name": "payment", "queue": "cards", "undo": "refund", "state": "PAID", "stale_after": "8 minutes"},
        {"name": "allocation", "confirm": "inventory"},
        {"name": "delivery", "wait": "1 hour"}]}');
    CALL shop.start('v2-waiting');
    CALL shop.start('v2-paid');
    CALL shop.start('v2-refunding');
    PERFORM saga_advance('v2-paid', 'payment', 'succeeded'), saga_advance('v2-refunding', 'payment', 'succeeded');
    PERFORM saga_cancel('v2-refunding');
    CALL shop.pass('9 minutes');
END $$;
SELECT shows($$SELECT saga_id, step FROM saga_overdue WHERE saga_id ^@ 'v2' ORDER BY 1$$,
             '{v2-refunding payment, v2-waiting inventory}',
             'a hold''s limit is on its state, and a queue step''s on its command and its undo');
SELECT shows('SELECT name, version, running FROM saga_definitions ORDER BY version', '{order 1 6, order 2 3}',
             'saga_definitions');

CREATE VIEW public_columns AS
SELECT c.oid AS view, c.relname, a.attnum, a.attname, a.atttypid
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relkind = 'v' AND c.relname ^@ 'saga_';

SELECT is_empty('SELECT relname, attname FROM public_columns WHERE col_description(view, attnum) IS NULL',
                'every column has a comment');
SELECT set_eq('SELECT atttypid::regtype FROM public_columns',
              '{text, int, bigint, float8, boolean, date, timestamptz, jsonb}'::regtype[], 'and a plain type');

SELECT * FROM finish();
