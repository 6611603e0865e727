-- These views decide who may do what, so no operator in the extension's schema may get into them.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The extension's objects that have privileges, as GRANT spells them.
CREATE VIEW saga.member AS
SELECT d.classid, d.objid, coalesce(f.proname, r.relname, n.nspname)::text AS name,
       CASE WHEN f.oid IS NOT NULL THEN 'ROUTINE ' WHEN n.oid IS NOT NULL THEN 'SCHEMA ' ELSE '' END
           || (pg_identify_object(d.classid, d.objid, 0)).identity AS object,
       CASE WHEN f.oid IS NOT NULL THEN 'EXECUTE' WHEN r.relkind = 'v' THEN 'SELECT' END AS use,
       coalesce(f.pronamespace, r.relnamespace, 0) = e.extnamespace AS is_public,
       coalesce(f.proowner, r.relowner, n.nspowner) AS owner,
       coalesce(f.proacl, acldefault('f', f.proowner), r.relacl, n.nspacl) AS acl
FROM pg_extension e
JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e'
LEFT JOIN pg_proc f ON d.classid = 'pg_proc'::regclass AND f.oid = d.objid
LEFT JOIN pg_class r ON d.classid = 'pg_class'::regclass AND r.oid = d.objid
LEFT JOIN pg_namespace n ON d.classid = 'pg_namespace'::regclass AND n.oid = d.objid
WHERE e.extname = 'saga_ext' AND coalesce(f.oid, r.oid, n.oid) IS NOT NULL;

-- What each kind of access consists of. An admin has every public object.
CREATE VIEW saga.privilege AS
WITH allowed (kinds, names) AS (
    VALUES ('{app}'::text[], '{saga_start, saga_start_many, saga_start_each, saga_instances, saga_stock}'::text[]),
           ('{app, operator}', '{saga_amend, saga_await, saga_cancel, saga_explain, saga_restock, saga_set_stock}'),
           ('{app, worker}', '{saga_advance, saga_advance_many, saga_emit, saga_receive, saga_reject,
                               saga_effect_begin, saga_effect_end,
                               saga_hold, saga_hold_confirm, saga_hold_renew, saga_hold_release}'),
           ('{worker}', '{saga_claim, saga_exchange, saga_extend,
                          saga_wait, saga_own, saga_owner, saga_claim_events, saga_ack_events}'),
           ('{app, worker, reader, operator}', '{saga_is_active}'),
           ('{worker, operator}', '{saga_sweep, saga_sweep_loop}'),
           ('{worker, operator}', '{saga_reconcile, saga_installation, saga_lost_times}'),
           ('{worker}', '{saga_reconcile_claim, saga_reconcile_save}'),
           ('{reader, operator}', '{saga_summary, saga_choices}'),
           ('{operator}', '{saga_note}'),
           ('{reader, operator}', '{saga_orphans, saga_money_at_risk, saga_funnel, saga_completion}'),
           ('{operator}', '{saga_dismiss, saga_dismissals, saga_reconcile_every}'),
           ('{reader, operator}', '{saga_instances, saga_steps, saga_history, saga_outbox, saga_inbox,
                                    saga_cases, saga_stock, saga_holds, saga_definitions, saga_backlog,
                                    saga_effects, saga_overdue, saga_health, saga_replay, saga_diagram}'),
           ('{operator}', '{saga_data, saga_resolve, saga_assign, saga_pause, saga_resume, saga_erase,
                             saga_migrate, saga_simulate}'),
           -- A view calls its functions as the role that reads it. Without USAGE on their schema,
           -- that role cannot call them by name.
           ('{reader, operator, admin}', '{now, effect_id, step_states, skipped_attempts, marked_role, health,
                                           days, furthest_step, money_at_risk}')
)
SELECT k.kind, m.use || ' ON ' || m.object AS privilege, m.object, m.use
FROM saga.member m
CROSS JOIN LATERAL (SELECT unnest(a.kinds) FROM allowed a WHERE m.name = ANY (a.names)
                    UNION
                    SELECT 'admin' AS kind WHERE m.is_public AND starts_with(m.name, 'saga_')) k (kind)
WHERE m.use IS NOT NULL;

-- Who has which kind of access. A right to the whole of saga.access does not count.
CREATE VIEW saga.grantee AS
SELECT kind.attname::text AS kind, acl.grantee
FROM pg_class access
JOIN pg_attribute kind ON kind.attrelid = access.oid
CROSS JOIN aclexplode(kind.attacl) acl
WHERE access.oid = 'saga.access'::regclass AND acl.privilege_type = 'SELECT'
  AND acl.grantor = access.relowner AND acl.grantee NOT IN (0, access.relowner);

-- Each role's privileges on each object: those that it holds, and those that its kinds of access give it.
-- A privilege that may be passed on, or that was, is marked so that it equals none that is due.
CREATE VIEW saga.holding AS
WITH member AS MATERIALIZED (
    SELECT * FROM saga.member
), kind AS MATERIALIZED (
    SELECT kind, array_agg(grantee) AS grantees FROM saga.grantee GROUP BY kind
), privilege AS MATERIALIZED (
    SELECT * FROM saga.privilege
), entry (object, grantee, held, due) AS (
    SELECT m.object, acl.grantee,
           concat(acl.privilege_type, ' (' || quote_ident(part.name) || ')',
                  CASE WHEN acl.is_grantable OR acl.grantor <> m.owner THEN '*' END), NULL
    FROM member m
    CROSS JOIN LATERAL (SELECT NULL::name, m.acl
                        UNION ALL
                        SELECT attname, attacl FROM pg_attribute
                        WHERE m.classid = 'pg_class'::regclass AND attrelid = m.objid AND NOT attisdropped
                       ) part (name, acl)
    CROSS JOIN aclexplode(part.acl) acl
    WHERE acl.grantee <> m.owner
      -- saga.tend_partitions() gives this one whenever it is needed.
      AND (m.name <> 'attached_row' OR acl.is_grantable
           OR NOT EXISTS (SELECT FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
                          WHERE t.tgfoid = m.objid AND c.relkind = 'p' AND c.relowner = acl.grantee))
    UNION ALL
    SELECT p.object, unnest(k.grantees), NULL AS held, p.use FROM kind k JOIN privilege p USING (kind)
    UNION ALL
    SELECT 'saga.access' AS object, unnest(grantees), NULL AS held, format('SELECT (%I)', kind) FROM kind
)
SELECT object, grantee, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
       coalesce(array_agg(held) FILTER (WHERE held IS NOT NULL), '{}') AS held,
       coalesce(array_agg(DISTINCT due) FILTER (WHERE due IS NOT NULL), '{}') AS due
FROM entry
GROUP BY object, grantee;

SET LOCAL search_path = @extschema@, pg_temp;
