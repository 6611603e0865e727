-- saga_replay, saga_pause, saga_erase and saga_purge.
\ir include/shop.sql
SELECT * FROM no_plan();

-- The private tables that have a row in which the pattern occurs.
CREATE FUNCTION tables_with(pattern text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'saga' ORDER BY 1 LOOP
        RETURN QUERY EXECUTE format('SELECT %L::text FROM saga.%1$I t WHERE t::text ~ $1 LIMIT 1', name) USING pattern;
    END LOOP;
END $$;

CREATE FUNCTION sagas() RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_instances);

-- Replay

CREATE VIEW live AS
SELECT saga_id, version, definition, definition_version, status, state, reason, owner, started_at, updated_at,
       (SELECT jsonb_object_agg(step, status) FROM saga_steps s WHERE s.saga_id = i.saga_id) AS steps
FROM saga_instances i;

CREATE TABLE seen AS TABLE live;
DO $$
BEGIN
    PERFORM saga_assign('o-17', 'mina'), saga_advance('o-held', 'payment', 'succeeded');
    INSERT INTO seen TABLE live;
    PERFORM saga_assign('o-17', NULL), saga_advance('o-held', 'shipping', 'pending');
END $$;
SELECT set_eq('SELECT r.* FROM seen, saga_replay(saga_id, version) r', 'TABLE seen', 'an earlier version replays as it was');

CREATE TABLE last_seen AS TABLE live;
CREATE TABLE live_rows AS TABLE saga.saga;
SET session_replication_role = replica;
UPDATE saga.saga SET definition_id = 0, version = 0, status = '?', state = '?', reason = '?', owner = '?', steps = '',
                     started_at = 'epoch', updated_at = 'epoch';
SELECT set_eq('SELECT r.* FROM last_seen, saga_replay(saga_id) r', 'TABLE last_seen', 'the latest too, whatever the live row says');
DELETE FROM saga.saga;
INSERT INTO saga.saga TABLE live_rows;
RESET session_replication_role;

SELECT throws_ok($$SELECT saga_replay('o-none')$$, 'SG001');
SELECT throws_ok($$SELECT saga_replay(NULL)$$, '22004');
SELECT throws_ok($$SELECT saga_replay('o-done', 0)$$, '22023');
SELECT throws_ok($$SELECT saga_replay('o-done', 99)$$, '22023', 'saga "o-done" has no version 99');

-- Pause

SELECT is(saga_pause('payments'), true, 'a queue is paused');
SELECT is(saga_pause('payments'), false, 'once');
SELECT is_empty($$SELECT * FROM saga_claim('{payments}', 10)$$, 'nothing is claimed from it');
SELECT set_eq('SELECT queue FROM saga_outbox WHERE paused', '{payments}'::text[], 'saga_outbox says why');
SELECT is(state, 'PAYMENT_AUTHORIZED', 'reports are still taken') FROM saga_advance('o-doubt', 'payment', 'succeeded');
SELECT set_eq($$SELECT saga_id FROM saga_claim('{payments,shipping}', 1)$$, '{o-doubt}'::text[], 'other queues go on');
SELECT is(saga_resume('payments'), true, 'it is resumed');
SELECT is(saga_resume('payments'), false, 'once');
SELECT set_eq($$SELECT saga_id FROM saga_claim('{payments}', 10)$$, '{o-late,o-fresh}'::text[], 'and nothing was lost');
SELECT throws_ok($$SELECT saga_pause('paymnets')$$, '22023', 'no definition uses queue "paymnets"');
SELECT throws_ok($$SELECT saga_resume(NULL)$$, '22004');

-- Erase

SELECT throws_ok($$SELECT saga_erase('o-17')$$, '55000', 'cannot erase saga "o-17" before it has finished');
SELECT throws_ok($$SELECT saga_erase('o-none')$$, 'SG001');
SELECT throws_ok($$SELECT saga_erase(NULL)$$, '22004');

-- This one leaves data in a participant's record and in a dead letter as well.
DO $$
DECLARE
    command jsonb;
BEGIN
    PERFORM saga_define('booking', '{"dead_letter": "dead", "publish": "changes", "steps": [
        {"name": "room", "queue": "rooms", "undo": "cancel", "args": {"guest": "$.input.guest"}},
        {"name": "approval", "wait": "1 hour"}]}');
    PERFORM saga_start('booking', 'b-1', '{"guest": "FORGETME"}', '{"tenant": "FORGETME"}');
    command := to_jsonb(saga_claim('{rooms}'));
    PERFORM saga_effect_begin(command), saga_effect_end(command, 'succeeded', '{"guest": "FORGETME"}');
    PERFORM saga_advance('b-1', 'room', 'succeeded', '{"guest": "FORGETME"}'), saga_cancel('b-1', 'FORGETME called');
    PERFORM saga_advance('b-1', 'room.undo', 'rejected', '{"error": "FORGETME is here"}', (saga_claim('{rooms}')).attempt);
    PERFORM saga_resolve('b-1', 'room.undo', 'accept', 'FORGETME stays');
END $$;
CREATE VIEW shape AS
SELECT to_jsonb(h) FROM saga_history h UNION ALL SELECT to_jsonb(s) FROM saga_steps s
UNION ALL SELECT to_jsonb(c) FROM saga_cases c UNION ALL SELECT to_jsonb(r) FROM saga_replay('b-1') r
UNION ALL SELECT to_jsonb(d) FROM saga_data d WHERE saga_id <> 'b-1';
CREATE TABLE shape_before AS TABLE shape;

SELECT set_eq($$SELECT tables_with('FORGETME')$$, '{effect,event,history,payload}'::text[], 'a saga''s data is in four tables');
SELECT is(saga_erase('b-1'), true, 'it is erased');
SELECT is_empty($$SELECT tables_with('FORGETME')$$, 'from all of them');
SELECT bag_eq('TABLE shape', 'TABLE shape_before', 'and nothing else changes');
SELECT is(saga_erase('b-1'), false, 'a second time there is nothing to erase');

SELECT is(saga_erase('o-declined'), true, 'a cancelled saga is erased');
SELECT lives_ok($$CALL shop.start('o-declined')$$, 'a repeat of its start is no error');
SELECT is_empty($$SELECT * FROM saga_data WHERE saga_id = 'o-declined'$$, 'and brings nothing back');
SELECT is(state, 'COMPENSATING', 'a late charge still reopens it') FROM saga_advance('o-declined', 'payment', 'succeeded');
SELECT is((saga_id, action, payload), ('o-declined'::text, 'refund'::text, '{}'::jsonb), 'and is refunded by effect_id alone')
FROM saga_claim('{payments}');

-- Purge

DO $$
DECLARE
    command jsonb := jsonb_build_object('saga_id', 'elsewhere', 'mode', 'execute', 'undo', false, 'attempt', 1);
BEGIN
    PERFORM saga_advance('o-refunded', 'receipt', 'succeeded'); -- never issued: a case on a finished saga
    PERFORM saga_hold('h-held', '[{"sku": "SKU-A", "quantity": 1}]', '1 year');
    PERFORM saga_hold_confirm('h-sold', generation) FROM saga_hold('h-sold', '[{"sku": "SKU-A", "quantity": 1}]');
    PERFORM saga_receive('mailer', 'old');
    PERFORM saga_effect_begin(sent), saga_effect_end(sent, outcome)
    FROM unnest('{succeeded,pending}'::text[]) outcome,
         LATERAL (SELECT command || jsonb_build_object('effect_id', 'effect-' || outcome, 'idempotency_key', 'key-' || outcome,
                                                       'expires_at', now() + '1 day')) c (sent);
    CALL shop.pass('10 days');
    PERFORM saga_receive('mailer', 'new');
END $$;
CREATE TABLE stock_before AS TABLE saga_stock;

SELECT is(saga_purge('11 days'), 0, 'nothing is purged before its time');
SELECT is(saga_purge('10 years'), 0, 'a retention may be long');
SELECT is(saga_purge('9 days', 1), 1, 'a batch is no larger than asked');
SELECT is(saga_purge('9 days'), 5, 'the rest follows: a saga, a hold, an inbox row and two effects');
SELECT is(sagas(), 'o-17 o-declined o-doubt o-fresh o-held o-late o-refunded', 'unfinished sagas and open cases stay');
SELECT is_empty($$SELECT tables_with('o-done')$$, 'a purged saga leaves no row');
SELECT set_eq('SELECT hold_id FROM saga_holds WHERE saga_id IS NULL', '{h-held}'::text[], 'a hold that is held stays');
SELECT set_eq('SELECT event_id FROM saga_inbox WHERE saga_id IS NULL', '{new}'::text[], 'a recent inbox row stays');
SELECT set_eq('SELECT effect_id FROM saga.effect', '{effect-pending}'::text[], 'an undecided effect stays');
SELECT set_eq('TABLE saga_stock', 'TABLE stock_before', 'stock does not move');
SELECT ok(ok, 'and still adds up') FROM saga_health WHERE check_name = 'stock';

SELECT is(disposition, 'applied', 'the case is closed') FROM saga_resolve('o-refunded', 'receipt', 'accept', 'a stray mail');
SELECT is(saga_purge('9 days'), 0, 'which starts the retention anew');
SELECT is(saga_purge('0'), 2, 'with no retention at all, it goes');

SELECT throws_ok($$SELECT saga_advance('o-done', 'payment', 'succeeded')$$, 'SG001', NULL, 'a report for a purged saga is an error');
SELECT throws_ok($$SELECT saga_start('booking', 'o-done', '{"guest": "Lee"}')$$, 'SG004', NULL, 'and so is a start');
SELECT throws_ok($$SELECT saga_purge('-1 day')$$, '22023');
SELECT throws_ok($$SELECT saga_purge(NULL)$$, '22004');
SELECT throws_ok($$SELECT saga_purge('1 day', -1)$$, '22023');
SELECT throws_ok($$SELECT saga_purge('1 day', 10001)$$, '54000');

-- A thousand cases

DO $$
BEGIN
    PERFORM saga_start('booking', 'many-' || n, '{"guest": "Lee"}'), saga_advance('many-' || n, 'room', 'succeeded'),
            saga_cancel('many-' || n), saga_advance('many-' || n, 'room.undo', 'rejected')
    FROM generate_series(1, 1000) n;
END $$;
SELECT is(count(*), 1000::bigint, 'one statement resolves a thousand cases')
FROM saga_cases c, saga_resolve(c.saga_id, c.command, 'accept', 'written off', expected_version => c.version) r
WHERE c.closed_at IS NULL AND c.definition = 'booking' AND (r.disposition, r.status) = ('applied', 'CANCELLED');

SELECT * FROM finish();
