-- The saga $1 with its ancestors, and up to 300 sagas below it and below its root. Those that need a person come first.
-- Its returns, which name it in the label "order", count as below it.
, above AS (
    SELECT saga_id, parent_id FROM saga_instances WHERE saga_id = $1
    UNION ALL
    SELECT i.* FROM above a, LATERAL (SELECT saga_id, parent_id FROM saga_instances WHERE saga_id = a.parent_id OFFSET 0) i
), labelled AS MATERIALIZED (
    SELECT saga_id, parent_id, started_at FROM saga_instances WHERE labels @> jsonb_build_object('order', $1::text)
), returned AS (
    SELECT saga_id FROM labelled WHERE parent_id IS NULL AND saga_id NOT IN (SELECT saga_id FROM above) ORDER BY started_at LIMIT 300
), below (saga_id, top) AS NOT MATERIALIZED (
    SELECT saga_id, saga_id FROM above WHERE saga_id = $1 OR parent_id IS NULL
    UNION ALL
    SELECT saga_id, $1 FROM returned
    UNION ALL
    SELECT child.saga_id, b.top
    FROM below b,
         LATERAL (SELECT saga_id FROM saga_instances WHERE parent_id = b.saga_id
                  ORDER BY status <> 'NEEDS_REVIEW', finished, status = 'COMPLETED', length(saga_id), saga_id LIMIT 100) child
), own AS (
    SELECT saga_id FROM below WHERE top = $1 LIMIT 300
), family AS (
    SELECT i.*, (SELECT count(*) FROM saga_instances WHERE parent_id = m.saga_id) AS children,
           (SELECT count(*) FROM saga_cases WHERE saga_id = m.saga_id AND closed_at IS NULL) AS open_cases
    FROM (SELECT saga_id FROM above UNION TABLE own UNION (SELECT saga_id FROM below WHERE top <> $1 LIMIT 300)) m,
         LATERAL (SELECT saga_id, parent_id, parent_step, definition, definition_version, status, state, reason,
                         amount::text, currency
                  FROM saga_instances WHERE saga_id = m.saga_id OFFSET 0) i
)
