-- The unfinished, oldest first, then the finished, latest first: each half has an index.
, ahead AS (
    (SELECT * FROM unfinished
     WHERE $10 IS NULL OR (NOT $12::boolean AND (started_at, saga_id) > ($11::timestamptz, $10))
     ORDER BY started_at, saga_id LIMIT 10001)
    UNION ALL
    (SELECT * FROM ended WHERE $12::boolean IS NOT TRUE OR (finished_at, saga_id) < ($11::timestamptz, $10)
     ORDER BY finished_at DESC, saga_id DESC LIMIT 10001)
    LIMIT 10001
), behind AS (
    (SELECT * FROM ended WHERE $12::boolean AND (finished_at, saga_id) >= ($11::timestamptz, $10)
     ORDER BY finished_at, saga_id LIMIT 10001)
    UNION ALL
    (SELECT * FROM unfinished WHERE $12::boolean OR (started_at, saga_id) <= ($11::timestamptz, $10)
     ORDER BY started_at DESC, saga_id DESC LIMIT 10001)
    LIMIT 10001
)
