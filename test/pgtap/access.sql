-- Each kind of access against each public function and view.
\ir include/shop.sql
SELECT * FROM no_plan();

-- An admin may use everything. A statement is rolled back after it has run.
CREATE TABLE expected (object text PRIMARY KEY, kinds text[], statement text);
INSERT INTO expected VALUES
    ('saga_start', '{app}', $$CALL shop.start('o-new')$$),
    ('saga_start_many', '{app}', $$SELECT saga_start_many('[]')$$),
    ('saga_start_each', '{app}', $$SELECT saga_start_each('flow', '{}')$$),
    ('saga_amend', '{app,operator}', $$SELECT saga_amend('o-held', '{"note": 1}')$$),
    ('saga_migrate', '{operator}', $$SELECT saga_migrate('o-held', 1, 'why')$$),
    ('saga_extend', '{worker}', $$SELECT saga_extend('o-held', 'payment', 1, '1 minute')$$),
    ('saga_cancel', '{app,operator}', $$SELECT saga_cancel('o-held')$$),
    ('saga_explain', '{app,operator}', $$SELECT saga_explain('o-held')$$),
    ('saga_await', '{app,operator}', $$SELECT saga_await('o-held', '0')$$),
    ('saga_restock', '{app,operator}', $$SELECT saga_restock('SKU-A', 1)$$),
    ('saga_set_stock', '{app,operator}', $$SELECT saga_set_stock('SKU-Z', 1)$$),
    ('saga_advance', '{app,worker}', $$SELECT saga_advance('o-held', 'payment', 'succeeded')$$),
    ('saga_advance_many', '{app,worker}', $$SELECT saga_advance_many('[]')$$),
    ('saga_emit', '{app,worker}', $$SELECT saga_emit('topic', 'key', '{}')$$),
    ('saga_receive', '{app,worker}', $$SELECT saga_receive('mailer', 'event-1')$$),
    ('saga_reject', '{app,worker}', $$DO 'BEGIN PERFORM saga_reject(''no''); EXCEPTION WHEN SQLSTATE ''SG011'' THEN END'$$),
    ('saga_effect_begin', '{app,worker}', $$SELECT saga_effect_begin(command) FROM shop.begun$$),
    ('saga_effect_end', '{app,worker}', $$SELECT saga_effect_end(command, 'succeeded') FROM shop.begun$$),
    ('saga_hold', '{app,worker}', $$SELECT saga_hold('h-2', '[{"sku": "SKU-A", "quantity": 1}]')$$),
    ('saga_hold_confirm', '{app,worker}', $$SELECT saga_hold_confirm('h-1', generation) FROM shop.begun$$),
    ('saga_hold_renew', '{app,worker}', $$SELECT saga_hold_renew('h-1', generation, '1 hour') FROM shop.begun$$),
    ('saga_hold_release', '{app,worker}', $$SELECT saga_hold_release('h-1')$$),
    ('saga_claim', '{worker}', $$SELECT saga_claim('{payments}')$$),
    ('saga_exchange', '{worker}', $$SELECT saga_exchange('{}', '{}')$$),
    ('saga_wait', '{worker}', $$SELECT saga_wait('{payments}', '1 ms')$$),
    ('saga_own', '{worker}', $$SELECT saga_own('pi_1', command ->> 'saga_id', command ->> 'effect_id') FROM shop.begun$$),
    ('saga_owner', '{worker}', $$SELECT saga_owner('pi_1')$$),
    ('saga_claim_events', '{worker}', $$SELECT saga_claim_events('{topic}')$$),
    ('saga_ack_events', '{worker}', $$SELECT saga_ack_events('{1}')$$),
    ('saga_sweep', '{worker,operator}', $$SELECT saga_sweep()$$),
    ('saga_sweep_loop', '{worker,operator}', NULL), -- it commits
    ('saga_reconcile', '{worker,operator}', $$SELECT saga_reconcile('payments', '[]', now())$$),
    ('saga_lost_times', '{worker,operator}', $$SELECT saga_lost_times()$$),
    ('saga_installation', '{worker,operator}', $$SELECT saga_installation()$$),
    ('saga_reconcile_claim', '{worker}', $$SELECT saga_reconcile_claim('payments', '1 hour')$$),
    ('saga_reconcile_save', '{worker}', $$SELECT saga_reconcile_save('payments', 1, NULL)$$),
    ('saga_reconcile_every', '{operator}', $$SELECT saga_reconcile_every('payments', NULL)$$),
    ('saga_dismiss', '{operator}', $$SELECT saga_dismiss('e', 'a test payment')$$),
    ('saga_resolve', '{operator}', $$SELECT saga_resolve('o-17', 'payment.undo', 'retry', 'again')$$),
    ('saga_assign', '{operator}', $$SELECT saga_assign('o-17', 'mina')$$),
    ('saga_note', '{operator}', $$SELECT saga_note('o-17', 'the buyer called')$$),
    ('saga_summary', '{reader,operator}', $$SELECT saga_summary('o-17')$$),
    ('saga_choices', '{reader,operator}', $$SELECT saga_choices('o-17')$$),
    ('saga_pause', '{operator}', $$SELECT saga_pause('payments')$$),
    ('saga_resume', '{operator}', $$SELECT saga_resume('payments')$$),
    ('saga_erase', '{operator}', $$SELECT saga_erase('o-done')$$),
    ('saga_simulate', '{operator}', $$SELECT saga_simulate('order', 0)$$),
    ('saga_replay', '{reader,operator}', $$SELECT saga_replay('o-done')$$),
    ('saga_diagram', '{reader,operator}', $$SELECT saga_diagram('order')$$),
    ('saga_define', '{}', $$SELECT saga_define('nap', '{"steps": [{"name": "nap", "sleep": "1 s"}]}')$$),
    ('saga_is_active', '{app,worker,reader,operator}', $$SELECT saga_is_active()$$),
    ('saga_deactivate', '{}', $$SELECT saga_deactivate('a snapshot')$$),
    ('saga_activate', '{}', $$SELECT saga_activate('reconciled')$$),
    ('saga_purge', '{}', $$SELECT saga_purge('0')$$),
    ('saga_grant', '{}', $$SELECT saga_grant('nobody', 'reader')$$),
    ('saga_revoke', '{}', $$SELECT saga_revoke('nobody', 'reader')$$),
    -- These four also need rights on a table or on pg_cron.
    ('saga_attach', '{}', NULL), ('saga_detach', '{}', NULL), ('saga_schedule', '{}', NULL), ('saga_unschedule', '{}', NULL);
INSERT INTO expected
SELECT view, kinds::text[], format('SELECT array_agg(v) FROM %I v', view)
FROM (VALUES ('{app,reader,operator}', '{saga_instances, saga_stock}'::text[]),
             ('{reader,operator}', '{saga_steps, saga_history, saga_outbox, saga_inbox, saga_cases, saga_holds,
                                     saga_definitions, saga_backlog, saga_effects, saga_overdue, saga_health, saga_orphans,
                                     saga_money_at_risk, saga_funnel, saga_completion}'),
             ('{operator}', '{saga_data, saga_dismissals}')) views (kinds, names), unnest(names) view;

CREATE VIEW member AS
SELECT coalesce(f.proname, r.relname)::text COLLATE "default" AS object, f.oid AS function, r.oid AS relation,
       coalesce(f.pronamespace, r.relnamespace) = 'public'::regnamespace AS is_public
FROM pg_depend d
LEFT JOIN pg_proc f ON (d.classid, d.objid) = (f.tableoid, f.oid)
LEFT JOIN pg_class r ON (d.classid, d.objid) = (r.tableoid, r.oid) AND r.relkind <> 'c'
WHERE d.refobjid = (SELECT oid FROM pg_extension WHERE extname = 'saga_ext') AND coalesce(f.oid, r.oid) IS NOT NULL;

CREATE FUNCTION granted(role name) RETURNS SETOF member LANGUAGE sql AS $$
    SELECT * FROM member
    WHERE coalesce(has_function_privilege(role, function, 'EXECUTE'),
                   has_table_privilege(role, relation, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER'))
$$;

CREATE FUNCTION attempt(role name, statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', role, true);
    EXECUTE statement;
    RAISE SQLSTATE 'TEST0';
EXCEPTION
    WHEN SQLSTATE 'TEST0' THEN RETURN 'allowed';
    WHEN insufficient_privilege THEN RETURN 'denied';
    WHEN OTHERS THEN RETURN SQLERRM;
END $$;

CREATE TABLE kind AS SELECT unnest('{app,worker,reader,operator,admin}'::text[]) AS kind;
CREATE TABLE shop.begun AS
SELECT to_jsonb(c) AS command, generation
FROM saga_claim('{payments}', 10) c, saga_hold('h-1', '[{"sku": "SKU-A", "quantity": 1}]') WHERE c.saga_id = 'o-held';
GRANT USAGE ON SCHEMA shop TO PUBLIC;
GRANT SELECT ON shop.begun TO PUBLIC;
CREATE ROLE nobody;
DO $$
DECLARE
    access text;
BEGIN
    FOR access IN TABLE kind LOOP
        EXECUTE format('CREATE ROLE %I', access);
        PERFORM saga_grant(access, access);
    END LOOP;
END $$;

SELECT set_eq('SELECT object FROM member WHERE is_public', 'SELECT object FROM expected', 'every public object is listed here');
SELECT is_empty($$SELECT * FROM granted('nobody')$$, 'PUBLIC has nothing');
SELECT set_eq(format('SELECT object FROM granted(%L) WHERE is_public', kind),
              format($$SELECT object FROM expected WHERE %L = ANY (kinds || '{admin}')$$, kind),
              kind || ' is granted what is listed')
FROM kind;

BEGIN;
DO $$ BEGIN PERFORM saga_effect_begin(command) FROM shop.begun; END $$;
SELECT is(attempt(kind, statement), CASE WHEN kind = ANY (kinds || '{admin}') THEN 'allowed' ELSE 'denied' END,
          format('%s and %s', kind, object))
FROM expected, (TABLE kind UNION ALL VALUES ('nobody')) kind
WHERE statement IS NOT NULL;
COMMIT;

SELECT ok(NOT has_schema_privilege(kind, 'saga', 'USAGE, CREATE')
          AND NOT EXISTS (SELECT FROM granted(kind) WHERE NOT is_public AND relation IS NOT NULL),
          kind || ' cannot reach the private schema')
FROM kind;
SELECT is(attempt('admin', 'DELETE FROM saga_stock') <> 'allowed' AND attempt('admin', 'DELETE FROM saga_holds') = 'denied',
          true, 'a view cannot be written through');

-- Revoking

CREATE ROLE "Both ""Kinds""";
CREATE FUNCTION leaves_exactly(kept text, revoked text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    verdict text;
BEGIN
    PERFORM saga_grant('Both "Kinds"', kept), saga_grant('Both "Kinds"', revoked), saga_revoke('Both "Kinds"', revoked);
    verdict := set_eq($query$SELECT * FROM granted('Both "Kinds"')$query$, format('SELECT * FROM granted(%L)', kept),
                      format('revoking %s keeps %s', revoked, kept));
    PERFORM saga_revoke('Both "Kinds"', kept);
    RETURN verdict;
END $$;
SELECT leaves_exactly(kept.kind, revoked.kind) FROM kind kept JOIN kind revoked ON kept <> revoked;
SELECT lives_ok('DROP ROLE "Both ""Kinds"""', 'a role with every kind revoked can be dropped');

ALTER ROLE reader RENAME TO analyst;
DO $$ BEGIN PERFORM saga_grant('analyst', 'operator'), saga_revoke('analyst', 'operator'), saga_revoke('analyst', 'app'); END $$;
SELECT is(attempt('analyst', 'TABLE saga_instances') || ' ' || attempt('analyst', 'TABLE saga_data'), 'allowed denied',
          'a renamed role keeps its kind');

CREATE ROLE shopkeeper;
DO $$ BEGIN PERFORM saga_grant('shopkeeper', 'admin'); END $$;
SET ROLE shopkeeper;
SELECT throws_ok('SET saga.clock_stopped = on', '42501', NULL, 'not even an admin can stop the clock');
SELECT throws_ok($$SET saga.time_shift = '1 hour'$$, '42501', NULL, 'or move it');
RESET ROLE;

SELECT throws_ok($$SELECT saga_grant('public', 'reader')$$, '22023', 'access to sagas cannot be given to PUBLIC');
SELECT throws_ok($$SELECT saga_grant('nobody', 'root')$$, '22023', 'invalid access "root"');
SELECT throws_ok($$SELECT saga_grant('current_user', 'reader')$$, '42704');
SELECT throws_ok($$SELECT saga_revoke(NULL, 'reader')$$, '22004');
SELECT throws_ok($$SELECT saga_revoke('nobody', NULL)$$, '22004');

SELECT * FROM finish();
