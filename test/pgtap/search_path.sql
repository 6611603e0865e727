-- A caller's objects cannot stand in for those that the extension means.
\ir include/harness.sql
SELECT plan(7);

SELECT scenario('a hostile search_path', order_saga() || '{"publish": "orders"}');
SELECT restock('SKU-A', 9);
CREATE ROLE intruder;
SELECT FROM saga_grant('intruder', 'admin');
CREATE SCHEMA trap AUTHORIZATION intruder;
CREATE SEQUENCE sprung; -- outlives any rollback
GRANT ALL ON sprung TO PUBLIC;

-- A twin of every function and operator of pg_catalog that PL/pgSQL can imitate, and of our own.
DO $$
DECLARE
    twin record;
BEGIN
    FOR twin IN
        SELECT p.oid, proname, oidvectortypes(proargtypes) AS arguments, prorettype::regtype AS result
        FROM pg_proc p
        WHERE pronamespace::regnamespace::text IN ('pg_catalog', 'public', 'saga') AND prokind = 'f'
          AND (pronamespace <> 'public'::regnamespace OR proname LIKE 'saga\_%')
          AND NOT EXISTS (SELECT FROM pg_type t WHERE t.oid = ANY (proargtypes::oid[] || prorettype)
                          AND t.typtype = 'p' AND t.typname !~ '^(any(array|element|compatible(array)?)|void)$')
    LOOP
        BEGIN
            EXECUTE format('CREATE FUNCTION trap.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L', twin.proname, twin.arguments,
                           twin.result, $body$BEGIN PERFORM pg_catalog.nextval('public.sprung'); RAISE 'captured'; END$body$);
        EXCEPTION WHEN invalid_function_definition OR duplicate_function OR feature_not_supported THEN
            CONTINUE;
        END;
    END LOOP;
    FOR twin IN
        SELECT oprname, oprleft::regtype, oprright::regtype, imitation.proname
        FROM pg_operator o JOIN pg_proc p ON p.oid = o.oprcode
        JOIN pg_proc imitation ON (imitation.proname, imitation.proargtypes) = (p.proname, p.proargtypes)
        WHERE imitation.pronamespace = 'trap'::regnamespace AND oprleft <> 0 AND p.proargtypes[0] = oprleft
          AND p.proargtypes[1] = oprright
    LOOP
        EXECUTE format('CREATE OPERATOR trap.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = trap.%I)',
                       twin.oprname, twin.oprleft, twin.oprright, twin.proname);
    END LOOP;
END $$;

SELECT order_saga() || '{"publish": "orders", "deadline": "2 days"}' AS definition, order_input() AS input \gset
CREATE TABLE trap.orders (id text PRIMARY KEY, state text, items jsonb, amount int, currency text);
ALTER TABLE trap.orders OWNER TO intruder;
SET track_functions = 'all';
SET ROLE intruder;
SET search_path = trap, pg_temp, pg_catalog;
CREATE TEMP TABLE saga ();
CREATE TEMP TABLE history ();
CREATE TEMP TABLE pg_extension ();
CREATE TEMP TABLE pg_roles ();
CREATE TEMP TABLE saga_instances ();
CREATE TEMP TABLE saga_result ();
CREATE TEMP TABLE saga_command ();
CREATE TEMP TABLE text ();
CREATE TEMP TABLE jsonb ();
CREATE TEMP TABLE timestamptz ();

-- DISCARD has the kept plans parsed again under this path.
SELECT FROM public.saga_define('flow', :'definition');
SELECT FROM public.saga_restock('SKU-A', 0);
SELECT FROM public.saga_set_stock('SKU-A', 10);
SELECT FROM public.saga_start('flow', 'o1', :'input');
SELECT FROM public.saga_wait('{payments}', '1 ms');
SELECT FROM public.saga_claim('{payments}');
SELECT FROM public.saga_extend('o1', 'payment', 1, '1 hour');
SELECT FROM public.saga_advance('o1', 'payment', 'succeeded', '{}', 1, event_id => 'e1');
DISCARD PLANS;
SELECT FROM public.saga_start('flow', 'o2', :'input');
SELECT FROM public.saga_amend('o1', '{"note": 1}');
SELECT FROM public.saga_migrate('o1', 1, 'why');
SELECT FROM public.saga_cancel('o1');
SELECT FROM public.saga_advance_many('[{"saga_id": "o1", "command": "payment.undo", "outcome": "rejected"}]');
SELECT FROM public.saga_assign('o1', 'me');
SELECT FROM public.saga_note('o1', 'seen');
SELECT FROM public.saga_summary('o1');
SELECT FROM public.saga_choices('o1');
SELECT FROM public.saga_resolve('o1', 'payment.undo', 'accept', 'why');
SELECT FROM public.saga_hold('h', '[{"sku": "SKU-A", "quantity": 1}]');
SELECT FROM public.saga_hold_renew('h', 1, '1 hour');
SELECT FROM public.saga_hold_confirm('h', 1);
SELECT FROM public.saga_hold_release('h');
SELECT FROM public.saga_sweep();
CALL public.saga_sweep_loop('1 ms');
SELECT FROM public.saga_explain('o1');
SELECT FROM public.saga_await('o2', '0', '{PAID}');
SELECT FROM public.saga_replay('o1');
SELECT FROM public.saga_diagram('flow');
SELECT FROM public.saga_simulate('flow', 0);
SELECT FROM public.saga_simulate(:'definition'::pg_catalog.jsonb, 0);
SELECT FROM public.saga_start_many('[{"definition": "flow", "saga_id": "o2"}]');
SELECT FROM public.saga_start_each('flow', '{o4}', ARRAY[:'input'::pg_catalog.jsonb]);
SELECT FROM public.saga_exchange('{shipping}', '{1}', 'w', '{o4}', '{payment}', '{rejected}');
SELECT FROM public.saga_attach('trap.orders', 'flow', 'id', 'state', start_on_insert => true);
INSERT INTO trap.orders VALUES ('o3', NULL, '[{"sku": "SKU-A", "quantity": 1}]', 45000, 'KRW');
SELECT FROM public.saga_cancel('o3');
SELECT FROM public.saga_detach('trap.orders', 'flow');
\set command '{"effect_id": "e", "idempotency_key": "k", "mode": "execute", "undo": false, "saga_id": "s", "command": "c"}'
BEGIN;
SELECT FROM public.saga_effect_begin(:'command');
SELECT FROM public.saga_effect_end(:'command', 'succeeded');
COMMIT;
SELECT FROM public.saga_pause('mail');
SELECT FROM public.saga_resume('mail');
SELECT FROM public.saga_deactivate('a snapshot');
SELECT FROM public.saga_is_active();
SELECT FROM public.saga_activate('reconciled');
SELECT FROM public.saga_emit('topic', 'key', '{}');
SELECT FROM public.saga_own('pi_1', 'o1', (SELECT effect_id FROM public.saga_steps WHERE effect_id IS NOT NULL LIMIT 1));
SELECT FROM public.saga_owner('pi_1');
SELECT FROM public.saga_reconcile('payments', '[{"effect_id": "lost", "stands": true}, {"effect_id": "gone", "stands": false}]', pg_catalog.now());
SELECT FROM public.saga_dismiss('lost', 'a test');
SELECT FROM public.saga_reconcile_every('payments', '1 day');
SELECT FROM public.saga_reconcile_claim('stripe', '1 hour') claimed, public.saga_reconcile_save('stripe', run, '{}');
SELECT FROM public.saga_installation();
SELECT FROM public.saga_lost_times();
SELECT FROM public.saga_claim_events('{topic}');
SELECT FROM public.saga_ack_events('{1}');
SELECT FROM public.saga_receive('consumer', 'e1');
SELECT FROM public.saga_grant('intruder', 'reader');
SELECT FROM public.saga_revoke('intruder', 'reader');
SELECT FROM public.saga_erase('o1');
SELECT FROM public.saga_purge('1 year', 10);
SELECT h AS unused FROM public.saga_health h LIMIT 1 \gset
SELECT pg_catalog.current_setting('search_path') AS path_afterwards, current_user AS role_afterwards \gset
DROP TABLE pg_temp.pg_extension, pg_temp.pg_roles, pg_temp.saga_instances, pg_temp.saga_result, pg_temp.saga_command,
           pg_temp.text, pg_temp.jsonb, pg_temp.timestamptz;
RESET search_path;
RESET ROLE;

-- Three could only raise an error here.
SELECT FROM pg_stat_force_next_flush();
SELECT set_eq($$SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname LIKE 'saga\_%'
                AND pg_stat_get_function_calls(oid) IS NULL$$,
              '{saga_reject,saga_schedule,saga_unschedule}'::name[], 'every public function was called');
SELECT expect_true(NOT is_called, 'no twin was called') FROM sprung;
SELECT expect(:'path_afterwards' || ' as ' || :'role_afterwards', 'trap, pg_temp, pg_catalog as intruder', 'the caller''s session is as it was');
SELECT state_is('CANCELLED cancelled');
SELECT refuses($$SET LOCAL search_path = trap, pg_catalog; SELECT 1 = 1$$, 'P0001', 'the trap does work');

SELECT is_empty($$
    SELECT p.oid::regprocedure FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    JOIN pg_depend d ON d.objid = p.oid AND d.classid = 'pg_proc'::regclass AND d.deptype = 'e'
    WHERE d.refobjid = (SELECT oid FROM pg_extension WHERE extname = 'saga_ext') AND l.lanname <> 'c' AND p.prosqlbody IS NULL
      AND NOT coalesce(p.proconfig @> '{"search_path=pg_catalog, pg_temp"}', false)
$$, 'every function in SQL or PL/pgSQL pins its path');

SELECT end_scenarios();
