-- A role of each kind, in a database whose owner has the habits that would open everything to others.
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO bi;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web, app;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO web;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO web;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO web;
CREATE EXTENSION saga_ext;

SELECT saga_grant(kind, kind) FROM unnest('{app,worker,reader,operator,admin}'::text[]) kind;
SELECT saga_grant('Two Kinds', 'app'), saga_grant('Two Kinds', 'reader');
SELECT saga_grant('bi', 'operator'), saga_revoke('bi', 'operator');

GRANT SELECT ON ALL TABLES IN SCHEMA public, saga TO bi;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO reader WITH GRANT OPTION;
GRANT SELECT (data) ON saga_data TO PUBLIC;
