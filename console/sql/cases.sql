-- Up to $7 open cases after the one that $3 to $6 name, each with what could be done about it.
WITH matching AS (
    SELECT saga_id, command, kind, opened_at,
           coalesce((opened_at, saga_id, command, kind) <= ($3::timestamptz, $4, $5, $6), false) AS is_behind,
           json_build_object('after_at', opened_at, 'after_id', saga_id, 'after_command', command, 'after_kind', kind) AS place
    FROM saga_cases
    WHERE closed_at IS NULL AND ($1 IS NULL OR kind = $1) AND ($8 IS NULL OR definition = $8)
      AND ($2 IS NULL OR ($2 = 'unowned' AND owner IS NULL) OR ($2 = 'mine' AND lower(btrim(owner)) = lower(current_user)))
), shown AS (
    SELECT c.saga_id, c.command, c.kind, c.opened_at, i.*,
           ARRAY(SELECT o FROM saga_choices(c.saga_id) o WHERE o.command = c.command OR o.choice = 'cancel') AS choices
    FROM (SELECT * FROM matching WHERE NOT is_behind
          ORDER BY opened_at, saga_id, command, kind LIMIT least(coalesce($7::int, 50), 1000)) c,
         LATERAL (SELECT owner, definition, status, version, amount::text, currency,
                         (SELECT jsonb_path_query_first(d.definition, '$.steps.**{1 to 3} ? (@.name == $step).undo',
                                                        jsonb_build_object('step', split_part(c.command, '.', 1)))
                          FROM saga_definitions d WHERE (d.name, d.version) = (s.definition, s.definition_version)) AS undo
                  FROM saga_instances s WHERE saga_id = c.saga_id OFFSET 0) i
)
SELECT json_build_object(
    'rows', ARRAY(SELECT s FROM shown s ORDER BY opened_at, saga_id, command, kind),
    'ahead', count(*) FILTER (WHERE NOT is_behind), 'behind', count(*) FILTER (WHERE is_behind),
    'next', (SELECT place FROM matching WHERE NOT is_behind ORDER BY opened_at, saga_id, command, kind OFFSET 49 LIMIT 1),
    'previous', (SELECT place FROM matching WHERE is_behind
                 ORDER BY opened_at DESC, saga_id DESC, command DESC, kind DESC OFFSET 50 LIMIT 1))
FROM matching
