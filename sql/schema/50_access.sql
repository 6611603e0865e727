-- Never has a row. A role has a kind of access when it may SELECT that column: unlike a list
-- of names or OIDs, a privilege follows the role through a rename, a dump and DROP OWNED.
CREATE TABLE saga.access (app boolean, worker boolean, reader boolean, operator boolean, admin boolean);

CREATE FUNCTION saga.privileges_change() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'saga_privileges_change' LANGUAGE c;

-- CREATE SCHEMA can hold a GRANT, which fires no event of its own.
CREATE EVENT TRIGGER saga_before_granting ON ddl_command_start
WHEN TAG IN ('GRANT', 'REVOKE', 'CREATE SCHEMA')
EXECUTE FUNCTION saga.privileges_change();
ALTER EVENT TRIGGER saga_before_granting ENABLE ALWAYS;

CREATE EVENT TRIGGER saga_after_granting ON ddl_command_end
WHEN TAG IN ('GRANT', 'REVOKE', 'CREATE SCHEMA')
EXECUTE FUNCTION saga.privileges_change();
ALTER EVENT TRIGGER saga_after_granting ENABLE ALWAYS;
