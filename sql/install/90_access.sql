-- Never has a row. A role has a kind of access when it may SELECT that column: unlike a list
-- of names or OIDs, a privilege follows the role through a rename, a dump and DROP OWNED.
CREATE TABLE saga.access (app boolean, worker boolean, reader boolean, operator boolean, admin boolean);

-- What each kind of access consists of, as GRANT spells it. An admin has every public object.
CREATE VIEW saga.privilege AS
WITH allowed (kinds, names) AS (
    VALUES ('{app}'::text[], '{saga_start, saga_start_many, saga_instances, saga_stock}'::text[]),
           ('{app, operator}', '{saga_cancel, saga_explain, saga_restock}'),
           ('{app, worker}', '{saga_advance, saga_advance_many, saga_emit, saga_receive, saga_reject,
                               saga_effect_begin, saga_effect_end,
                               saga_hold, saga_hold_confirm, saga_hold_renew, saga_hold_release}'),
           ('{worker}', '{saga_claim, saga_wait, saga_claim_events, saga_ack_events}'),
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

-- Checks the arguments of saga_grant and saga_revoke, waits for any other such call, and returns the role.
CREATE FUNCTION saga.begin_access_change(grantee name, access text) RETURNS oid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := (SELECT oid FROM pg_roles WHERE rolname = grantee);
BEGIN
    IF grantee IS NULL OR access IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE =
            format('%s must not be null', CASE WHEN grantee IS NULL THEN 'grantee' ELSE 'access' END);
    ELSIF access NOT IN ('app', 'worker', 'reader', 'operator', 'admin') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid access "%s"', access),
            HINT = 'Valid values are app, worker, reader, operator and admin.';
    ELSIF role_id IS NULL AND lower(grantee) = 'public' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'access to sagas cannot be given to PUBLIC',
            HINT = 'Name a role. Its members inherit its access.';
    ELSIF role_id IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('role "%s" does not exist', grantee);
    END IF;
    LOCK saga.access IN SHARE ROW EXCLUSIVE MODE;
    RETURN role_id;
END $$;

CREATE FUNCTION saga_grant(grantee name, access text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := saga.begin_access_change(grantee, access);
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'saga_ext');
    needed text;
BEGIN
    EXECUTE format('GRANT SELECT (%I) ON saga.access TO %I', access, grantee);
    IF NOT has_schema_privilege(role_id, home, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', home, grantee);
    END IF;
    FOR needed IN SELECT privilege FROM saga.privilege WHERE kind = access LOOP
        EXECUTE format('GRANT %s TO %I', needed, grantee);
    END LOOP;
END $$;
COMMENT ON FUNCTION saga_grant IS 'Gives a role a kind of access: app, worker, reader, operator or admin.';

CREATE FUNCTION saga_revoke(grantee name, access text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := saga.begin_access_change(grantee, access);
    needless text;
BEGIN
    EXECUTE format('REVOKE SELECT (%I) ON saga.access FROM %I', access, grantee);
    FOR needless IN
        SELECT privilege FROM saga.privilege WHERE kind = access
        EXCEPT
        SELECT p.privilege
        FROM pg_attribute kept
        CROSS JOIN aclexplode(kept.attacl) acl
        JOIN saga.privilege p ON p.kind = kept.attname
        WHERE kept.attrelid = 'saga.access'::regclass AND acl.grantee = role_id
    LOOP
        EXECUTE format('REVOKE %s FROM %I', needless, grantee);
    END LOOP;
END $$;
COMMENT ON FUNCTION saga_revoke IS 'Takes back a kind of access, and keeps what the role''s other kinds need.';
