-- The sagas that finished in the last $1, in buckets of $2. The first bucket is cut, so that the sum is exact.
WITH counted AS (
    SELECT date_bin($2::interval, least(finished_at, now()), 'epoch') AS at,
           count(*) FILTER (WHERE status = 'COMPLETED') AS completed,
           count(*) FILTER (WHERE status = 'CANCELLED') AS cancelled
    FROM saga_instances
    WHERE finished_at > now() - $1::interval
    GROUP BY 1
), buckets AS (
    SELECT date_bin($2::interval, now(), 'epoch') - $2::interval * n AS at FROM generate_series(0, 200) n
)
SELECT json_agg(json_build_object('at', at, 'completed', coalesce(completed, 0), 'cancelled', coalesce(cancelled, 0))
                ORDER BY at)
FROM buckets LEFT JOIN counted USING (at)
WHERE at + $2::interval > now() - $1::interval
