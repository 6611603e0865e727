-- The money that hangs on a person's decision, or on a call whose outcome is unknown.

-- A step after the pivot on a queue that has nothing to do with money, as a receipt is. Where no step's args
-- tell which queues have, any may.
CREATE VIEW saga.moneyless_step AS
SELECT p.definition_id, p.step_number
FROM saga.definition d
CROSS JOIN LATERAL (
    SELECT array_agg(step ->> 'queue') AS queues
    FROM jsonb_path_query(d.definition, 'strict $.steps.** ? (exists (@.queue) && exists (@.args))') step
    WHERE strpos(step ->> 'args', 'amount') > 0 OR strpos(step ->> 'args', substring(d.definition ->> 'amount' FROM '\$.*')) > 0
) paying
JOIN saga.step p USING (definition_id)
JOIN saga.step pivot ON pivot.definition_id = d.definition_id AND pivot.is_pivot AND pivot.step_number < p.step_number
WHERE p.queue <> ALL (paying.queues)
  AND NOT EXISTS (SELECT FROM saga.step other
                  WHERE other.definition_id = d.definition_id AND other.queue = p.queue AND other.undo IS NOT NULL);

-- The sum of a step's children, as its result had it until it was erased: those that completed, less the items that
-- failed below them.
CREATE FUNCTION saga.children_amount(parent text, step int) RETURNS numeric
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE below (saga_id, is_completed, sign) AS (
        SELECT c.saga_id, true, 1
        FROM saga.child c JOIN saga.saga s USING (saga_id)
        WHERE c.parent_id = parent AND c.step_number = step AND s.status = 'COMPLETED'
        UNION ALL
        SELECT item.*
        FROM below b
        CROSS JOIN LATERAL (
            SELECT DISTINCT ON (c.step_number, c.item) c.saga_id, s.status = 'COMPLETED',
                   CASE WHEN s.status <> 'COMPLETED' AND jsonb_path_exists(
                            d.definition, '$.steps.** ? (@.name == $name && exists (@.each))', jsonb_build_object('name', p.name))
                        THEN -1 ELSE 0 END
            FROM saga.saga above
            JOIN saga.definition d USING (definition_id)
            JOIN saga.step p USING (definition_id)
            JOIN saga.child c ON c.parent_id = b.saga_id AND c.step_number = p.step_number
            JOIN saga.saga s ON s.saga_id = c.saga_id
            WHERE above.saga_id = b.saga_id
            ORDER BY c.step_number, c.item, s.status <> 'COMPLETED', c.number DESC
        ) item
        WHERE b.is_completed
    )
    SELECT sum(sign * (SELECT f.amount::numeric FROM saga.fact f WHERE f.saga_id = below.saga_id)) FROM below;
END;

-- What a parent goes on with past its pivot, if it reads the sum of its children, as a cart that captures only what
-- has shipped. Otherwise NULL.
CREATE FUNCTION saga.delivered_amount(parent text) RETURNS bigint
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN every(delivered IS NOT NULL) AND abs(sum(delivered)) < 9e18 THEN sum(delivered) END
    FROM saga.saga s
    JOIN saga.definition d USING (definition_id)
    JOIN saga.step p USING (definition_id)
    LEFT JOIN LATERAL (
        SELECT coalesce(jsonb_path_query_first(h.data, 'strict $.amount ? (@.type() == "number")', silent => true)::numeric,
                        CASE WHEN h.data IS NULL THEN saga.children_amount(s.saga_id, p.step_number) END)
        FROM saga.history h
        WHERE h.ordinal = s.ordinal AND h.saga_id = s.saga_id AND h.command = p.name
          AND h.event IN ('succeeded', 'resolved_succeeded') AND h.disposition IS NULL
        ORDER BY h.version DESC LIMIT 1
    ) result (delivered) ON true
    WHERE s.saga_id = parent AND (s.status = 'COMPLETED' OR saga.pivot_is_passed(s.steps))
      AND p.kind = 'saga' AND d.definition::text ~ ('results\W+' || p.name || '\W+amount\M');
END;

-- A function, for its settings: each saga must be found by its key, however many are in trouble.
CREATE FUNCTION saga.money_at_risk()
RETURNS TABLE (saga_id text, root_id text, definition text, situation text, amount bigint, currency text, labels jsonb,
               since timestamptz)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET enable_seqscan = off SET enable_mergejoin = off
BEGIN ATOMIC
    WITH trouble (saga_id, has_case, since) AS (
        SELECT saga_id, true, opened_at FROM saga.review_case WHERE closed_at IS NULL
        UNION ALL
        -- A doubt with no entry of its own, as after a restore, dates from what followed the issue or the last "pending".
        SELECT s.saga_id, false,
               (SELECT coalesce(min(occurred_at) FILTER (WHERE is_own AND event IN ('unknown', 'lease_expired')),
                                min(occurred_at) FILTER (WHERE version > greatest(doubt.issued_version, last_pending)),
                                max(occurred_at), s.updated_at)
                FROM (SELECT h.version, h.occurred_at, h.event, h.command IN (p.name, p.name || '.undo') AS is_own,
                             max(h.version) FILTER (WHERE h.command = p.name AND h.event = 'pending') OVER () AS last_pending
                      FROM saga.history h, saga.step p
                      WHERE h.ordinal = s.ordinal AND h.saga_id = s.saga_id AND h.version >= doubt.issued_version
                        AND p.definition_id = s.definition_id AND p.step_number = doubt.step_number
                        AND h.event NOT IN ('noted', 'assigned')) entry)
        FROM saga.saga s CROSS JOIN saga.doubts(s.steps) doubt
        WHERE s.wake_at IS NOT NULL AND (s.definition_id, doubt.step_number) NOT IN (TABLE saga.moneyless_step)
    ), placed AS (
        -- The trouble concerns the nearest amount at or above its saga, or else the root.
        SELECT t.has_case, t.since, family.line[coalesce(family.nearest, cardinality(family.line)):] AS line,
               family.nearest IS NOT NULL AS has_amount
        FROM trouble t
        CROSS JOIN LATERAL (
            WITH RECURSIVE up (saga_id, height) AS (
                SELECT t.saga_id, 1
                UNION ALL
                SELECT (SELECT parent_id FROM saga.child c WHERE c.saga_id = up.saga_id), height + 1
                FROM up WHERE up.saga_id IS NOT NULL
            )
            SELECT array_agg(up.saga_id ORDER BY height) AS line,
                   min(height) FILTER (WHERE (SELECT f.amount FROM saga.fact f WHERE f.saga_id = up.saga_id) IS NOT NULL) AS nearest
            FROM up WHERE up.saga_id IS NOT NULL
        ) family
    ), covered AS (
        -- An ancestor's amount includes those below it, so the highest that is in trouble counts for them all.
        SELECT bool_or(has_case) AS has_case, min(since) AS since,
               line[coalesce(max(height) FILTER (WHERE is_counted), 1)::int:] AS line
        FROM (SELECT has_case, since, line, height,
                     bool_or(has_amount AND height = 1) OVER (PARTITION BY above.saga_id) AS is_counted
              FROM placed CROSS JOIN unnest(line) WITH ORDINALITY above (saga_id, height)) member
        GROUP BY member.line
    ), counted AS (
        SELECT line, bool_or(has_case) AS has_case, min(since) AS since FROM covered GROUP BY line
    )
    SELECT line[1], line[cardinality(line)],
           (SELECT d.name FROM saga.saga s JOIN saga.definition d USING (definition_id) WHERE s.saga_id = line[1]),
           CASE WHEN has_case THEN 'in_review' ELSE 'in_doubt' END,
           CASE WHEN facts.amount IS NOT NULL
                THEN coalesce((SELECT saga.delivered_amount(line[1]) FROM saga.child WHERE parent_id = line[1] LIMIT 1),
                              facts.amount) END,
           facts.currency, facts.labels, since
    FROM counted
    CROSS JOIN LATERAL (
        SELECT min(f.amount) FILTER (WHERE height = 1) AS amount,
               (array_agg(f.currency ORDER BY height) FILTER (WHERE f.currency IS NOT NULL))[1] AS currency,
               jsonb_object_agg(label.key, label.value ORDER BY height DESC) FILTER (WHERE label.key IS NOT NULL) AS labels
        FROM unnest(line) WITH ORDINALITY member (saga_id, height)
        CROSS JOIN LATERAL (SELECT amount, currency, labels FROM saga.fact WHERE saga_id = member.saga_id OFFSET 0) f
        LEFT JOIN jsonb_each(f.labels) label ON true
    ) facts;
END;

CREATE VIEW saga_money_at_risk AS
SELECT saga_id COLLATE "C" AS saga_id, root_id COLLATE "C" AS root_id, definition COLLATE "C" AS definition,
       situation, amount, currency, labels, since
FROM saga.money_at_risk();

COMMENT ON VIEW saga_money_at_risk IS 'One row for each amount that hangs on an open case, or on a call whose outcome is unknown. No amount is in it twice.';
COMMENT ON COLUMN saga_money_at_risk.saga_id IS 'The saga whose amount it is. The case or the call may be of a child.';
COMMENT ON COLUMN saga_money_at_risk.root_id IS 'The topmost saga of its family, or itself.';
COMMENT ON COLUMN saga_money_at_risk.definition IS 'The name of the saga''s definition.';
COMMENT ON COLUMN saga_money_at_risk.situation IS 'in_review if a case is open, and otherwise in_doubt.';
COMMENT ON COLUMN saga_money_at_risk.amount IS 'In minor units, before any refund. For a parent that goes on with the sum of its children, that sum. NULL if the definition names no amount.';
COMMENT ON COLUMN saga_money_at_risk.currency IS 'Its currency, or else that of its nearest ancestor.';
COMMENT ON COLUMN saga_money_at_risk.labels IS 'Its labels, together with those of its ancestors.';
COMMENT ON COLUMN saga_money_at_risk.since IS 'When the earliest of its open cases or doubts began.';
