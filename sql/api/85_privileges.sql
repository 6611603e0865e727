-- What each kind of access consists of, as GRANT spells it. An admin has every public object.
CREATE VIEW saga.privilege AS
WITH allowed (kinds, names) AS (
    VALUES ('{app}'::text[], '{saga_start, saga_start_many, saga_instances, saga_stock}'::text[]),
           ('{app, operator}', '{saga_cancel, saga_explain, saga_restock}'),
           ('{app, worker}', '{saga_advance, saga_advance_many, saga_emit, saga_receive, saga_reject,
                               saga_effect_begin, saga_effect_end,
                               saga_hold, saga_hold_confirm, saga_hold_renew, saga_hold_release}'),
           ('{worker}', '{saga_claim, saga_wait, saga_own, saga_owner, saga_claim_events, saga_ack_events}'),
           ('{worker, operator}', '{saga_sweep, saga_sweep_loop}'),
           ('{reader, operator}', '{saga_instances, saga_steps, saga_history, saga_outbox, saga_inbox,
                                    saga_cases, saga_stock, saga_holds, saga_definitions, saga_backlog,
                                    saga_effects, saga_overdue, saga_health, saga_replay, saga_diagram}'),
           ('{operator}', '{saga_data, saga_resolve, saga_assign, saga_pause, saga_resume, saga_erase,
                             saga_simulate}'),
           -- A view calls its functions as the role that reads it. Without USAGE on their schema,
           -- that role cannot call them by name.
           ('{reader, operator, admin}', '{now, time_since, effect_id, step_states, cron_problem, vacuum_problem}')
), member AS (
    SELECT coalesce(f.proname, v.relname)::text AS name,
           coalesce(f.pronamespace, v.relnamespace) = e.extnamespace AS is_public,
           CASE WHEN f.oid IS NULL THEN 'SELECT ON ' ELSE 'EXECUTE ON ROUTINE ' END
               || (pg_identify_object(d.classid, d.objid, 0)).identity AS privilege
    FROM pg_extension e
    JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e'
    LEFT JOIN pg_proc f ON d.classid = 'pg_proc'::regclass AND f.oid = d.objid
    LEFT JOIN pg_class v ON d.classid = 'pg_class'::regclass AND v.oid = d.objid AND v.relkind = 'v'
    WHERE e.extname = 'saga_ext' AND (f.oid IS NOT NULL OR v.oid IS NOT NULL)
)
SELECT unnest(a.kinds) AS kind, m.privilege FROM member m JOIN allowed a ON m.name = ANY (a.names)
UNION
SELECT 'admin', privilege FROM member WHERE is_public AND starts_with(name, 'saga_');
