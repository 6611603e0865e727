-- The present name of the role that runs a version's function steps; NULL if it has lost its role.
CREATE FUNCTION saga.marked_role(role_marker text, defined_by text) RETURNS text
AS 'MODULE_PATHNAME', 'saga_marked_role' LANGUAGE c STABLE STRICT PARALLEL SAFE;

-- For saga_health. An old version matters only while a saga runs it.
CREATE VIEW saga.role_problem (problem) AS
WITH RECURSIVE in_use AS (
    SELECT definition_id, children FROM saga.definition d
    WHERE NOT EXISTS (SELECT FROM saga.definition later WHERE later.name = d.name AND later.version > d.version)
       OR definition_id IN (SELECT definition_id FROM saga.saga WHERE wake_at IS NOT NULL)
    UNION
    SELECT child.definition_id, child.children
    FROM in_use JOIN saga.definition child ON child.definition_id = ANY (in_use.children)
)
SELECT string_agg(format('Version %s of "%s" has no role to run its function steps.', version, name), ' '
                  ORDER BY name, version)
FROM saga.definition d
WHERE role_marker IS NOT NULL AND saga.marked_role(role_marker, defined_by) IS NULL
  AND definition_id IN (SELECT definition_id FROM in_use);
