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
