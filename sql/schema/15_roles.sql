-- Names the function in this schema whose owner runs the version's function steps; NULL if it has none.
-- No two rows have the same, so that no row can borrow another's role.
ALTER TABLE saga.definition ADD COLUMN role_marker text COLLATE "C";
CREATE UNIQUE INDEX definition_role_marker ON saga.definition (role_marker) WHERE role_marker IS NOT NULL;

CREATE FUNCTION saga.mark_role() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_mark_role' LANGUAGE c;

CREATE TRIGGER mark_role BEFORE INSERT OR UPDATE ON saga.definition
FOR EACH ROW EXECUTE FUNCTION saga.mark_role();
ALTER TABLE saga.definition ENABLE ALWAYS TRIGGER mark_role;
