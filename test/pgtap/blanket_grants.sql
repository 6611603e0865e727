-- Only saga_grant gives access: default privileges and GRANT give none, and REVOKE takes none.
SET client_min_messages = error;
DROP EXTENSION saga_ext;
CREATE ROLE bi;
CREATE ROLE web;
CREATE ROLE support;
CREATE ROLE guest;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO bi;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT EXECUTE ON FUNCTIONS TO web;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web WITH GRANT OPTION;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO web;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO web, PUBLIC;
CREATE EXTENSION saga_ext;

SELECT * FROM no_plan();

-- Read from the catalogs, and not through the extension's own views.
CREATE VIEW others_privileges AS
SELECT (pg_identify_object(d.classid, d.objid, part.number)).identity AS object, acl.*
FROM pg_depend d
CROSS JOIN LATERAL (
    SELECT 0, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc WHERE (tableoid, oid) = (d.classid, d.objid)
    UNION ALL SELECT 0, relacl FROM pg_class WHERE (tableoid, oid) = (d.classid, d.objid)
    UNION ALL SELECT 0, nspacl FROM pg_namespace WHERE (tableoid, oid) = (d.classid, d.objid)
    UNION ALL SELECT attnum, attacl FROM pg_attribute WHERE d.classid = 'pg_class'::regclass AND attrelid = d.objid
) part (number, acl)
CROSS JOIN aclexplode(part.acl) acl
WHERE d.refobjid = (SELECT oid FROM pg_extension WHERE extname = 'saga_ext') AND d.deptype = 'e'
  AND acl.grantee <> current_user::regrole;

CREATE FUNCTION answer_to(role name, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer text;
BEGIN
    PERFORM set_config('role', role, true);
    EXECUTE query INTO answer;
    RESET ROLE;
    RETURN answer;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN SQLERRM;
END $$;

SELECT is_empty('TABLE others_privileges', 'default privileges give nothing');
SELECT is(answer_to('bi', 'TABLE saga_data'), 'permission denied for view saga_data', 'so no data can be read');
SELECT is(answer_to('web', $$SELECT saga_grant('web', 'admin')$$), 'permission denied for function saga_grant',
          'and no role makes itself an admin');
SELECT is_empty($$SELECT * FROM pg_init_privs, aclexplode(initprivs) WHERE grantee IN ('bi'::regrole, 'web'::regrole)$$,
                'nor does a dump take them for the extension''s own');

DO $$
BEGIN
    PERFORM saga_grant('support', 'operator'), saga_grant('web', 'app');
    PERFORM saga_define('nap', '{"steps": [{"name": "nap", "sleep": "1 hour"}]}');
    PERFORM saga_start('nap', 'n-1', '{"email": "kim@example.com"}');
END $$;
CREATE TABLE as_granted AS TABLE others_privileges;
CREATE TABLE orders (id int);

CREATE FUNCTION changes_nothing(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN bag_eq('TABLE others_privileges', 'TABLE as_granted', regexp_replace(statement, '\s+', ' ', 'g'));
END $$;

SELECT changes_nothing(statement) FROM unnest(ARRAY[
    'GRANT SELECT ON ALL TABLES IN SCHEMA public TO guest',
    'GRANT ALL ON ALL TABLES IN SCHEMA public, saga TO web, support, PUBLIC',
    'GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO guest WITH GRANT OPTION',
    'GRANT ALL ON ALL PROCEDURES IN SCHEMA public TO guest',
    'GRANT ALL ON ALL ROUTINES IN SCHEMA saga TO PUBLIC',
    'GRANT ALL ON ALL SEQUENCES IN SCHEMA saga TO guest',
    'GRANT ALL ON SCHEMA public, saga TO guest',
    'GRANT SELECT ON orders, saga_data TO guest',
    'GRANT SELECT (data) ON saga_data TO guest',
    'GRANT SELECT ON saga_data TO support WITH GRANT OPTION',
    'GRANT SELECT ON saga.access TO guest, web',
    'GRANT SELECT (admin) ON saga.access TO PUBLIC',
    'GRANT UPDATE (admin) ON saga.access TO guest',
    'GRANT USAGE ON SEQUENCE saga.event_id TO guest',
    'GRANT EXECUTE ON FUNCTION saga_grant TO guest',
    'GRANT EXECUTE ON FUNCTION saga.attached_row() TO guest',
    'GRANT EXECUTE ON PROCEDURE saga_sweep_loop(interval) TO guest',
    'CREATE SCHEMA extra GRANT SELECT ON public.saga_data TO guest',
    'SET LOCAL search_path = public, saga; GRANT SELECT ON history TO guest',
    'SET LOCAL session_replication_role = replica; GRANT SELECT ON saga_data TO guest',
    'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA public FROM web',
    'REVOKE SELECT ON saga_data FROM support'
]) statement;
-- With the settings of a restore
SELECT changes_nothing($$SET LOCAL check_function_bodies = off; SELECT set_config('search_path', '', true);
    GRANT SELECT ON public.saga_data TO guest; GRANT ALL ON saga.access TO guest;
    GRANT ALL ON ALL ROUTINES IN SCHEMA public TO guest; RESET search_path$$);
SELECT ok(has_table_privilege('guest', 'orders', 'SELECT'), 'the schema''s other objects are granted as asked');
SELECT throws_ok('GRANT SELECT ON no_such_table TO guest', '42P01');
SELECT throws_ok('GRANT EXECUTE ON FUNCTION no_such_schema.f(no_such_type) TO guest', '42704');
SELECT throws_ok('SELECT saga.seal_privileges()', '0A000');

-- Passing access on

CREATE VIEW states AS SELECT state FROM saga_instances;
ALTER VIEW states OWNER TO support;
CREATE FUNCTION email(id text) RETURNS text LANGUAGE sql SECURITY DEFINER
RETURN (SELECT data ->> 'email' FROM saga_data WHERE saga_id = id AND kind = 'input');
ALTER FUNCTION email OWNER TO support;
GRANT SELECT ON states TO guest;
SELECT is(answer_to('guest', 'TABLE states'), 'ACCEPTED', 'a user''s view reads with its owner''s access');
SELECT is(answer_to('guest', $$SELECT email('n-1')$$), 'kim@example.com', 'and so does a SECURITY DEFINER function');

CREATE ROLE deployer;
CREATE ROLE release_bot IN ROLE deployer;
CREATE FUNCTION make_reader(role name) RETURNS text LANGUAGE sql SECURITY DEFINER RETURN saga_grant(role, 'reader')::text;
ALTER FUNCTION make_reader OWNER TO deployer;
SELECT is(answer_to('guest', $$SELECT make_reader('bi')$$), 'permission denied for function saga_grant',
          'a wrapper has no more access than its owner');
DO $$ BEGIN PERFORM saga_grant('deployer', 'admin'); END $$;
SELECT is(answer_to('guest', $$SELECT make_reader('bi')$$), '', 'an admin''s wrapper may grant');
SELECT is(answer_to('bi', 'SELECT count(*) FROM saga_steps'), '1', 'which gives access');
SELECT is(answer_to('release_bot', $$SELECT saga_revoke('bi', 'reader')$$), '', 'a member of an admin may revoke');
SELECT is(answer_to('bi', 'TABLE saga_steps'), 'permission denied for view saga_steps', 'which takes it away');

-- With the event triggers off

ALTER EVENT TRIGGER saga_after_granting DISABLE;
GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO guest;
GRANT ALL ON saga.access TO guest;
SELECT is(answer_to('guest', $$SELECT saga_grant('guest', 'admin')$$), 'permission denied for function saga_grant',
          'saga_grant checks the record itself');
SELECT is(answer_to('guest', $$SELECT saga_revoke('web', 'app')$$), 'permission denied for function saga_revoke',
          'and so does saga_revoke');
DO $$ BEGIN PERFORM saga_revoke('deployer', 'admin'), saga_revoke('guest', 'app'); END $$;
SELECT bag_eq('TABLE others_privileges', 'TABLE as_granted', 'saga_revoke takes back what was granted meanwhile');

SELECT * FROM finish();
