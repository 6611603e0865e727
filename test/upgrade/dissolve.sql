-- Lists the extension's members and whether pg_dump saves their rows, then takes them out of it.
-- Row and array types follow their owners.
CREATE TEMPORARY TABLE member AS
SELECT o.type, o.identity, o.type IN ('table', 'sequence') AND d.objid = ANY (e.extconfig) AS is_dumped
FROM pg_extension e
JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e'
CROSS JOIN pg_identify_object(d.classid, d.objid, 0) o
WHERE e.extname = :'extension'
  AND NOT EXISTS (SELECT FROM pg_depend internal
                  WHERE (internal.classid, internal.objid, internal.deptype) = (d.classid, d.objid, 'i'));

SELECT * FROM member ORDER BY type, identity;
SELECT format('ALTER EXTENSION %I DROP %s %s', :'extension', type, identity) FROM member \gexec

-- The overloads that the tests made are not the extension's.
SELECT format('DROP FUNCTION %s', oid::regprocedure) FROM pg_proc
WHERE pronamespace = 'public'::regnamespace AND proname ^@ 'saga_'
  AND (pg_identify_object(tableoid, oid, 0)).identity NOT IN (SELECT identity FROM member) \gexec

-- Nor are the functions whose owners say who runs each definition's function steps.
SELECT format('DROP FUNCTION %s', oid::regprocedure) FROM pg_proc
WHERE pronamespace = to_regnamespace('saga') AND proname ^@ 'role_of_' \gexec
