-- Checks the arguments of saga_grant and saga_revoke, and writes the record. The privileges follow from it.
CREATE FUNCTION saga.record_access(grantee name, access text, is_given boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := (SELECT oid FROM pg_roles WHERE rolname = grantee);
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'saga_ext');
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

    IF NOT is_given THEN
        EXECUTE format('REVOKE SELECT (%I) ON saga.access FROM %I', access, grantee);
        RETURN;
    END IF;
    EXECUTE format('GRANT SELECT (%I) ON saga.access TO %I', access, grantee);
    IF NOT has_schema_privilege(role_id, home, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', home, grantee);
    END IF;
END $$;

-- Only an extension script can call it.
CREATE FUNCTION saga.seal_privileges() RETURNS void
AS 'MODULE_PATHNAME', 'saga_seal_privileges' LANGUAGE c;

CREATE FUNCTION saga_grant(grantee name, access text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_grant IS 'Gives a role a kind of access: app, worker, reader, operator or admin.';

CREATE FUNCTION saga_revoke(grantee name, access text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_revoke IS 'Takes back a kind of access, and keeps what the role''s other kinds need.';
