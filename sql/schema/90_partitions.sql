-- Last, because these fire for every table that is created after them.
CREATE FUNCTION saga.partitions_change() RETURNS event_trigger
AS 'MODULE_PATHNAME', 'saga_partitions_change' LANGUAGE c;

-- The right is needed beforehand, by whoever owns the table by then.
CREATE EVENT TRIGGER saga_before_partitioning ON ddl_command_start
WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
EXECUTE FUNCTION saga.partitions_change();
ALTER EVENT TRIGGER saga_before_partitioning ENABLE ALWAYS;

CREATE EVENT TRIGGER saga_after_partitioning ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
EXECUTE FUNCTION saga.partitions_change();
ALTER EVENT TRIGGER saga_after_partitioning ENABLE ALWAYS;
