\set ECHO none
-- The public API. `make api` rewrites the listing, and a release keeps all that it has listed.
\pset format unaligned
\pset tuples_only on
LOAD 'saga_ext';

CREATE TEMPORARY VIEW member AS
SELECT d.classid, d.objid,
       (SELECT string_agg(p.kind, ', ' ORDER BY p.kind COLLATE "C") FROM saga.privilege p
        WHERE p.privilege IN ('SELECT ON ' || o.identity, 'EXECUTE ON ROUTINE ' || o.identity)) AS access
FROM pg_extension e
JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e'
CROSS JOIN pg_identify_object(d.classid, d.objid, 0) o
WHERE e.extname = 'saga_ext' AND o.schema = e.extnamespace::regnamespace::text;

SELECT concat_ws(E'\n  ',
           format('%s %s(%s)', CASE f.prokind WHEN 'p' THEN 'procedure' ELSE 'function' END, f.proname,
                  pg_get_function_arguments(f.oid)),
           'returns ' || pg_get_function_result(f.oid),
           concat_ws(', ', CASE f.provolatile WHEN 'i' THEN 'immutable' WHEN 's' THEN 'stable' ELSE 'volatile' END,
                     CASE WHEN f.proisstrict THEN 'strict' END, CASE WHEN f.prosecdef THEN 'security definer' END),
           'for ' || m.access)
FROM member m JOIN pg_proc f ON m.classid = 'pg_proc'::regclass AND f.oid = m.objid
ORDER BY f.proname, pg_get_function_arguments(f.oid) COLLATE "C";

SELECT concat_ws(E'\n  ',
           format('%s %s', CASE c.relkind WHEN 'v' THEN 'view' WHEN 'c' THEN 'type' ELSE 'table' END, c.relname),
           (SELECT string_agg(format('%s %s', a.attname, format_type(a.atttypid, a.atttypmod)), E'\n  ' ORDER BY a.attnum)
            FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
           'for ' || m.access)
FROM member m
JOIN pg_class c ON m.classid = 'pg_class'::regclass AND c.oid = m.objid
                OR m.classid = 'pg_type'::regclass AND c.reltype = m.objid AND c.relkind = 'c'
ORDER BY c.relkind, c.relname;

-- Anything else. Row and array types follow their owners.
SELECT pg_describe_object(m.classid, m.objid, 0) COLLATE "C"
FROM member m LEFT JOIN pg_type t ON m.classid = 'pg_type'::regclass AND t.oid = m.objid
WHERE m.classid NOT IN ('pg_proc'::regclass, 'pg_class'::regclass)
  AND (t.oid IS NULL OR t.typtype <> 'c' AND t.typelem = 0)
ORDER BY 1;

SELECT format('setting %s: %s, default %L, context %s', name, vartype, boot_val, context)
FROM pg_settings WHERE starts_with(name, 'saga.') ORDER BY name COLLATE "C";
