ALTER TABLE saga.definition ADD COLUMN role_marker text COLLATE "C";
CREATE UNIQUE INDEX definition_role_marker ON saga.definition (role_marker) WHERE role_marker IS NOT NULL;

CREATE FUNCTION saga.mark_role() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_mark_role' LANGUAGE c;

CREATE TRIGGER mark_role BEFORE INSERT OR UPDATE ON saga.definition
FOR EACH ROW EXECUTE FUNCTION saga.mark_role();
ALTER TABLE saga.definition ENABLE ALWAYS TRIGGER mark_role;

-- The trigger makes the markers.
ALTER TABLE saga.definition DISABLE TRIGGER guard_write;
UPDATE saga.definition SET role_marker = NULL;
ALTER TABLE saga.definition ENABLE TRIGGER guard_write;
