-- In place of with_data.sql, for a role that may not read saga_data.
WITH RECURSIVE quoted (saga_id, version, command, kind, parts) AS NOT MATERIALIZED (
    SELECT NULL::text, NULL::bigint, NULL::text, NULL::text, NULL::jsonb WHERE false
)
