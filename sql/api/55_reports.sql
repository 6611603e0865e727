CREATE VIEW saga_backlog AS
SELECT definition, status, state, sagas,
       extract(epoch FROM saga.now() - oldest_since)::float8 AS oldest_seconds, oldest_since
FROM (SELECT definition, status, state, count(*) AS sagas, min(state_since) AS oldest_since
      FROM saga_instances
      WHERE NOT finished
      GROUP BY definition, status, state) waiting;

COMMENT ON VIEW saga_backlog IS 'One row for each definition and state that has unfinished sagas.';
COMMENT ON COLUMN saga_backlog.definition IS 'The definition''s name. Its versions are counted together.';
COMMENT ON COLUMN saga_backlog.status IS 'RUNNING, COMPENSATING or NEEDS_REVIEW.';
COMMENT ON COLUMN saga_backlog.state IS 'The state, such as INVENTORY_HELD or PAYMENT_UNKNOWN.';
COMMENT ON COLUMN saga_backlog.sagas IS 'How many sagas are in that state.';
COMMENT ON COLUMN saga_backlog.oldest_seconds IS 'How long the one that entered the state first has been in it.';
COMMENT ON COLUMN saga_backlog.oldest_since IS 'When that one entered it.';

-- A step that runs inside the transaction is over at once, so its limit is also on the state it leaves.
CREATE VIEW saga_overdue AS
SELECT i.saga_id, i.definition, late.step, i.status, i.state, i.owner, late.since,
       extract(epoch FROM late.stale_after)::float8 AS stale_after_seconds,
       extract(epoch FROM saga.now() - late.since - late.stale_after)::float8 AS overdue_seconds
FROM saga.saga s
JOIN saga_instances i USING (saga_id)
CROSS JOIN LATERAL (
    SELECT p.name AS step, p.stale_after, waiting.since
    FROM saga.step p
    JOIN saga.step_states(s.steps) t USING (step_number)
    CROSS JOIN LATERAL (
        SELECT h.occurred_at
        FROM saga.history h
        WHERE h.ordinal = s.ordinal AND h.saga_id = s.saga_id
          AND h.version = CASE WHEN t.status IN ('running', 'pending', 'unknown') THEN t.issued_version
                               WHEN t.status = 'rejected' AND s.state = upper(p.name) || '_REJECTED' THEN t.issued_version
                               WHEN t.status = 'undoing' THEN t.undo_issued_version END
        UNION ALL
        SELECT i.state_since
        WHERE p.kind IN ('hold', 'confirm', 'function') AND t.status = 'succeeded' AND p.state = s.state
    ) waiting (since)
    WHERE p.definition_id = s.definition_id AND p.stale_after IS NOT NULL
      AND waiting.since + p.stale_after < saga.now()
    ORDER BY waiting.since + p.stale_after, p.step_number
    LIMIT 1
) late
WHERE s.wake_at IS NOT NULL AND NOT i.finished;

COMMENT ON VIEW saga_overdue IS 'One row for each unfinished saga that is past a step''s stale_after.';
COMMENT ON COLUMN saga_overdue.saga_id IS 'The saga.';
COMMENT ON COLUMN saga_overdue.definition IS 'The name of its definition.';
COMMENT ON COLUMN saga_overdue.step IS 'The step whose stale_after passed first.';
COMMENT ON COLUMN saga_overdue.status IS 'The saga''s status.';
COMMENT ON COLUMN saga_overdue.state IS 'The saga''s state.';
COMMENT ON COLUMN saga_overdue.owner IS 'Who looks after it, as set by saga_assign.';
COMMENT ON COLUMN saga_overdue.since IS 'When the step or its undo was issued, or the saga entered the state of a hold, confirm or function step.';
COMMENT ON COLUMN saga_overdue.stale_after_seconds IS 'The step''s stale_after.';
COMMENT ON COLUMN saga_overdue.overdue_seconds IS 'By how much it has been exceeded.';
