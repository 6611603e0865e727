-- As text, since a browser would round big numbers. Indenting a deep value takes quadratic room.
SELECT coalesce(json_agg(r), '[]')
FROM (SELECT version, command, kind, left(text, 20000) AS text, length(text) > 20000 AS cut
      FROM saga_data,
           LATERAL (SELECT CASE WHEN kind = 'note' THEN data #>> '{}'
                                WHEN length(data::text) <= 4000 THEN jsonb_pretty(data)
                                ELSE data::text END OFFSET 0) shown (text)
      WHERE saga_id = $1 AND version BETWEEN $2::bigint AND least($3::bigint, $2::bigint + 99)
      ORDER BY version, kind, command) r
