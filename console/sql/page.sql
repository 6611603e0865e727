-- Amounts go as text, since a browser would round big numbers.
, shown AS (
    SELECT i.* FROM (SELECT saga_id FROM ahead LIMIT 50) a,
         LATERAL (SELECT saga_id, definition, status, state, reason, owner, started_at, finished_at, finished,
                         state_since, parent_id, labels, amount::text, currency
                  FROM saga_instances WHERE saga_id = a.saga_id OFFSET 0) i
), places AS (
    SELECT side, json_build_object('after_id', saga_id, 'after_at', coalesce(finished_at, started_at),
                                   'after_finished', finished::text) AS place
    FROM ((SELECT 'next', * FROM ahead OFFSET 49 LIMIT 1)
          UNION ALL
          (SELECT 'previous', * FROM behind OFFSET 50 LIMIT 1)) p (side)
)
SELECT json_build_object(
    'rows', ARRAY(SELECT s FROM shown s),
    'ahead', (SELECT count(*) FROM ahead), 'behind', (SELECT count(*) FROM behind), 'counted_up_to', 10000,
    'next', (SELECT place FROM places WHERE side = 'next'),
    'previous', (SELECT place FROM places WHERE side = 'previous'))
