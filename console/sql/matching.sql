-- The filters of the list of sagas. What follows defines ahead and behind: the sagas after the last row of the page
-- before ($10 to $12), and the others, nearest first.
WITH matching AS NOT MATERIALIZED (
    SELECT saga_id, started_at, finished_at, finished
    FROM saga_instances
    WHERE ($1 IS NULL OR status = upper($1) OR $1 IN ('unfinished', 'overdue', 'in_doubt'))
      AND ($1 IS DISTINCT FROM 'in_doubt' OR saga_id IN (SELECT saga_id FROM saga_money_at_risk WHERE situation = 'in_doubt'))
      AND ($1 IS DISTINCT FROM 'overdue' OR saga_id IN (SELECT saga_id FROM saga_overdue))
      AND ($2 IS NULL OR definition = $2)
      AND ($3 IS NULL OR translate(upper(state), ' -', '__') = translate(upper(btrim($3)), ' -', '__'))
      AND ($4 IS NULL OR (owner IS NOT NULL AND lower(btrim(owner)) = lower(btrim($4))))
      AND ($5 IS NULL OR labels @> ANY ($5::jsonb[]))
      AND ($6 IS NULL OR parent_id = $6)
      AND ($7 IS NULL OR saga_id IN (SELECT saga_id FROM saga_outbox WHERE queue = $7))
      AND ($8 IS NULL OR finished_at > now() - $8::interval)
      AND ($9 IS NULL OR reference = $9)
), unfinished AS NOT MATERIALIZED (
    SELECT * FROM matching WHERE NOT finished
), ended AS NOT MATERIALIZED (
    SELECT * FROM matching
    WHERE finished_at IS NOT NULL AND $7 IS NULL
      AND coalesce(upper($1) IN ('COMPLETED', 'CANCELLED'), true)
      AND coalesce(upper(btrim($3)) IN ('COMPLETED', 'CANCELLED'), true)
)
