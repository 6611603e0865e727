-- The names, with their schemas, that attached tables have had.
CREATE TABLE saga.attached_name (
    table_name text COLLATE "C" NOT NULL,
    definition text COLLATE "C" NOT NULL,
    PRIMARY KEY (table_name, definition)
);

CREATE FUNCTION saga.before_removal() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'saga_before_removal' LANGUAGE c;

CREATE EVENT TRIGGER saga_before_removal ON ddl_command_start
WHEN TAG IN ('ALTER TABLE', 'DROP TABLE', 'ALTER SCHEMA', 'DROP SCHEMA', 'DROP OWNED')
EXECUTE FUNCTION saga.before_removal();
