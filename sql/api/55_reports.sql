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

-- By the day a saga started, so that a day's attempts and effects are those of the same sagas.
CREATE VIEW saga_effects AS
SELECT t.definition, t.step, s.started_at::date AS day,
       count(*) AS sagas,
       sum(t.executions) AS executions,
       sum(t.lookups) AS lookups,
       count(*) FILTER (WHERE t.succeeded) AS effects,
       count(*) FILTER (WHERE seen.was_rejected) AS rejections,
       count(*) FILTER (WHERE seen.was_unknown) AS unknowns,
       count(*) FILTER (WHERE EXISTS (SELECT FROM saga.review_case c WHERE c.saga_id = t.saga_id
                                      AND c.command = t.step AND c.kind = 'late_effect')) AS late_effects,
       sum(t.undo_executions) AS undo_executions,
       count(*) FILTER (WHERE t.status = 'undone') AS undos,
       count(seen.seconds) AS answered,
       avg(seen.seconds) AS avg_seconds,
       percentile_cont(0.95) WITHIN GROUP (ORDER BY seen.seconds) AS p95_seconds,
       max(seen.seconds) AS max_seconds
FROM saga_steps t
JOIN saga.saga s USING (saga_id)
CROSS JOIN LATERAL (
    SELECT bool_or(h.event IN ('rejected', 'resolved_rejected', 'children_failed')) AS was_rejected,
           bool_or(h.event IN ('unknown', 'lease_expired') AND NOT h.was_lookup) AS was_unknown,
           date_part('epoch', min(h.occurred_at) FILTER (
               WHERE h.event IN ('succeeded', 'rejected', 'resolved_succeeded', 'resolved_rejected', 'children_failed')
                 AND h.occurred_at >= t.issued_at -- an amendment issues a step anew
           ) - t.issued_at) AS seconds
    FROM saga.history h
    WHERE h.ordinal = s.ordinal AND h.saga_id = t.saga_id AND h.command = t.step
      AND coalesce(h.disposition, '') NOT IN ('unexpected', 'deferred')
) seen
WHERE t.status NOT IN ('not_started', 'skipped') AND t.kind <> 'parallel'
GROUP BY t.definition, t.step, s.started_at::date;

COMMENT ON VIEW saga_effects IS 'One row for each definition, step and day: what was asked of providers beside what they did.';
COMMENT ON COLUMN saga_effects.definition IS 'The definition''s name. Its versions are counted together.';
COMMENT ON COLUMN saga_effects.step IS 'The step''s name.';
COMMENT ON COLUMN saga_effects.day IS 'The day the sagas started, in the session''s time zone.';
COMMENT ON COLUMN saga_effects.sagas IS 'How many of them reached the step.';
COMMENT ON COLUMN saga_effects.executions IS 'How often it was handed out to be executed.';
COMMENT ON COLUMN saga_effects.lookups IS 'How often it was handed out to be looked up.';
COMMENT ON COLUMN saga_effects.effects IS 'In how many sagas its success is on record, undone or not.';
COMMENT ON COLUMN saga_effects.rejections IS 'In how many it was rejected, even if a later try succeeded; for a saga step, in how many its children failed it.';
COMMENT ON COLUMN saga_effects.unknowns IS 'In how many an execution''s outcome was unknown at some time.';
COMMENT ON COLUMN saga_effects.late_effects IS 'In how many it succeeded after it had been given up or undone.';
COMMENT ON COLUMN saga_effects.undo_executions IS 'How often its undo was handed out to be executed.';
COMMENT ON COLUMN saga_effects.undos IS 'In how many it stands undone.';
COMMENT ON COLUMN saga_effects.answered IS 'In how many it has succeeded or been rejected: those that the times are taken from.';
COMMENT ON COLUMN saga_effects.avg_seconds IS 'The mean time from its issue to its success or rejection.';
COMMENT ON COLUMN saga_effects.p95_seconds IS 'The 95th percentile of that time.';
COMMENT ON COLUMN saga_effects.max_seconds IS 'The longest such time.';
