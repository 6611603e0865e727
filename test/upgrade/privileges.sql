-- Every privilege of others on the extension's objects, and those that pg_dump takes for the extension's own.
-- The right to an attached table's trigger function is given when it is needed.
SELECT (pg_identify_object(d.classid, d.objid, part.number)).identity, part.source, acl.grantee::regrole::text,
       acl.privilege_type, acl.is_grantable, acl.grantor::regrole::text
FROM pg_depend d
CROSS JOIN LATERAL (
    SELECT 'now', 0, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
    WHERE (tableoid, oid) = (d.classid, d.objid)
    UNION ALL SELECT 'now', 0, relacl FROM pg_class WHERE (tableoid, oid) = (d.classid, d.objid)
    UNION ALL SELECT 'now', 0, nspacl FROM pg_namespace WHERE (tableoid, oid) = (d.classid, d.objid)
    UNION ALL SELECT 'now', attnum, attacl FROM pg_attribute WHERE d.classid = 'pg_class'::regclass AND attrelid = d.objid
    UNION ALL SELECT 'initial', objsubid, initprivs FROM pg_init_privs WHERE (classoid, objoid) = (d.classid, d.objid)
) part (source, number, acl)
CROSS JOIN aclexplode(part.acl) acl
WHERE d.refobjid = (SELECT oid FROM pg_extension WHERE extname = :'extension') AND d.deptype = 'e'
  AND acl.grantee <> current_user::regrole
  AND (d.objid, acl.grantee) IS DISTINCT FROM (to_regproc('saga.attached_row')::oid, 'admin'::regrole::oid)
ORDER BY 1, 2, 3, 4;
