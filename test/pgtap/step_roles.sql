-- The role of function steps is a role, and not a name.
SET client_min_messages = warning;
SELECT no_plan();

CREATE FUNCTION act(command jsonb) RETURNS jsonb LANGUAGE sql
RETURN to_jsonb(concat_ws(' ', current_user, nullif(current_setting('search_path'), '"$user", public, pg_temp')));
CREATE FUNCTION flow(queue text = 'q') RETURNS jsonb LANGUAGE sql
RETURN format('{"steps": [{"name": "points", "function": "public.act", "undo": "public.act"},
                          {"name": "ship", "queue": "%s", "pivot": true}]}', queue)::jsonb;
CREATE FUNCTION define_as(role text, definition jsonb = flow(), name text = 'flow') RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    version int;
BEGIN
    EXECUTE format('SET LOCAL ROLE %I', role);
    version := saga_define(name, definition);
    RESET ROLE;
    RETURN version;
END $$;
CREATE FUNCTION ran_as(id text, of_command text) RETURNS text LANGUAGE sql
AS $$ SELECT data #>> '{}' FROM saga_data WHERE saga_id = id AND command = of_command AND kind = 'result' $$;
CREATE FUNCTION starts_as(id text) RETURNS text LANGUAGE sql
AS $$ SELECT saga_start('flow', id); SELECT ran_as(id, 'points') $$;
CREATE FUNCTION undone_as(id text) RETURNS text LANGUAGE sql
AS $$ SELECT saga_cancel(id); SELECT ran_as(id, 'points.undo') $$;
CREATE FUNCTION roles() RETURNS text[] LANGUAGE sql
AS $$ SELECT array_agg(runs_as ORDER BY version) FROM saga_definitions WHERE name = 'flow' $$;
CREATE VIEW markers AS
SELECT oid::regprocedure AS marker FROM pg_proc WHERE pronamespace::regnamespace::text = 'saga' AND proname LIKE 'role\_of\_%';

CREATE ROLE deploy;
CREATE ROLE "Next ""One""";
CREATE ROLE heir;
SELECT FROM unnest(ARRAY['deploy', 'Next "One"', 'heir']) role, saga_grant(role, 'admin');

SELECT is(define_as('deploy', '{"steps": [{"name": "a", "queue": "q", "undo": null}]}', 'plain'), 1, 'no function step');
SELECT is(count(*), 0::bigint, 'so it ties no role down') FROM markers;
SELECT is(define_as('deploy'), 1, 'a function step');
SELECT is(starts_as(id), 'deploy', 'runs as its definer') FROM unnest('{a, b, c, d}'::text[]) id;

ALTER ROLE deploy RENAME TO renamed;
CREATE ROLE deploy SUPERUSER;
SELECT is(starts_as('new'), 'renamed', 'a new saga follows a rename, and not the old name');
SELECT is(undone_as('a'), 'renamed', 'so does one in flight');
SELECT is(roles(), '{renamed}', 'and the view');

SELECT is(define_as('Next "One"'), 1, 'the same JSON from another role is the same version');
SELECT is(define_as('deploy'), 1, 'from a superuser too');
SELECT is(roles(), '{renamed}', 'and neither takes the steps over');

SELECT saga_revoke('renamed', 'admin');
REVOKE USAGE ON SCHEMA public FROM renamed;
SELECT throws_ok('DROP ROLE renamed', '2BP01', NULL, 'the role cannot be dropped');

SET ROLE renamed;
SELECT throws_ok(format(statement, (SELECT oid::regprocedure FROM pg_proc WHERE proname LIKE 'role\_of\_%')), '42501', NULL,
                 'it cannot ' || statement)
FROM unnest(ARRAY['ALTER FUNCTION %s OWNER TO deploy', 'ALTER FUNCTION %s RENAME TO other',
                  $$CREATE OR REPLACE FUNCTION %s RETURNS void LANGUAGE sql AS 'SELECT'$$]) statement;
RESET ROLE;

BEGIN;
REASSIGN OWNED BY renamed TO heir;
SELECT starts_as('rolled back') AS within \gset
ROLLBACK;
SELECT is(:'within' || ' ' || starts_as('after'), 'heir renamed', 'a change that is rolled back leaves no trace');

REASSIGN OWNED BY renamed TO "Next ""One""";
DROP OWNED BY renamed;
SELECT lives_ok('DROP ROLE renamed', 'once its objects are reassigned, it can be dropped');
SELECT is(undone_as('b'), 'Next "One"', 'and sagas in flight follow');
SELECT is(define_as('Next "One"', flow('other')), 2, 'a second version');
SELECT ok(ok, 'health has no complaint') FROM saga_health WHERE check_name = 'roles';

DROP OWNED BY "Next ""One""";
SELECT is(roles(), '{NULL, NULL}', 'DROP OWNED leaves the versions with no role');
SELECT is(undone_as('c'), NULL, 'then nothing runs, though roles of both names exist');
SELECT is(starts_as('lost'), NULL, 'in a new saga either');
SELECT results_eq($$SELECT saga_id::text COLLATE "default", kind::text COLLATE "default" FROM saga_cases ORDER BY 1$$,
                  $$VALUES ('c', 'error'), ('lost', 'error')$$, 'each opens a case');
SELECT matches(data::text, 'version 1 .* has no role .* saga_define', 'that says what to do')
FROM saga_data WHERE saga_id = 'c' AND kind = 'error';
SELECT matches(detail, '^Version 1 of "flow" has no role.* Version 2 ', 'health names both')
FROM saga_health WHERE check_name = 'roles' AND NOT ok;

SET search_path = public;
SELECT is(define_as('heir', flow('other')), 2, 'a redeploy makes no new version');
RESET search_path;
SELECT is(roles(), '{NULL, heir}', 'it takes over only the JSON that it gave');
SELECT saga_resolve('lost', 'points', 'retry', 'redeployed');
SELECT is(ran_as('lost', 'points'), 'heir public, pg_temp', 'the saga goes on, under the new role''s path');
SELECT define_as('heir'), define_as('heir', flow('other'));
SELECT is(undone_as('d'), 'heir', 'an older version is taken over by its own JSON');
SELECT ok(ok, 'and health is content') FROM saga_health WHERE check_name = 'roles';

SELECT format('ALTER FUNCTION %s OWNER TO %I', marker, 'Next "One"') FROM markers \gexec
SELECT is(starts_as('moved'), 'Next "One"', 'a superuser can give a version to another role');

SELECT is(define_as('heir', '{"steps": [{"parallel": [{"name": "f", "function": "public.act", "undo": null}]}]}',
                    repeat('주문''"', 25)), 1, 'a branch, in a definition with a long and odd name');
SELECT saga_start(repeat('주문''"', 25), 'odd');
SELECT is(ran_as('odd', 'f'), 'heir', 'has its role too');

SELECT throws_ok($$INSERT INTO saga.definition (name, version, definition, defined_at, defined_by, search_path, role_marker)
                   SELECT 'copy', version, definition, now(), defined_by, search_path, role_marker FROM saga.definition$$,
                 '23505', NULL, 'no row can borrow another''s marker');

SET ROLE heir;
SELECT is(count(runs_as), 5::bigint, 'the view needs no more than access') FROM saga_definitions;
RESET ROLE;

SELECT lives_ok('DROP EXTENSION saga_ext', 'DROP EXTENSION needs no CASCADE');
SELECT is(count(*), 0::bigint, 'and takes the markers along') FROM markers;

SELECT * FROM finish();
