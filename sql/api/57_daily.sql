-- The reports by day. Each files a saga under the day it started, so that a row's figures are of the same sagas.

-- Every day from the first saga to the last, with the ordinals that its sagas can have. A batch's ordinals
-- run a little ahead of its start, and a change of the clocks can skip or repeat midnight.
CREATE FUNCTION saga.days() RETURNS TABLE (day date, first_ordinal bigint, last_ordinal bigint)
LANGUAGE sql STABLE PARALLEL SAFE SECURITY DEFINER ROWS 10 SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT day,
           1e6 * extract(epoch FROM least(day::timestamptz, (day - interval '1 second')::timestamptz) - epoch),
           1e6 * extract(epoch FROM (day + 1)::timestamptz + interval '1 minute' - epoch)
    FROM (VALUES (timestamptz '2000-01-01 00:00 UTC')) origin (epoch)
    CROSS JOIN (SELECT min(ordinal) / 86400000000 AS first, max(ordinal) / 86400000000 AS last FROM saga.history) span
    CROSS JOIN generate_series(first::int - 2, last::int + 2) number
    CROSS JOIN LATERAL (VALUES (date '2000-01-01' + number)) dates (day);
END;

-- A filter on day picks days, and history's key then leads to their sagas. So starts need no index of their own.
CREATE VIEW saga.started_by_day AS
SELECT d.day, s.saga_id, s.ordinal, s.definition_id, s.status, s.deadline, s.wake_at, s.steps
FROM saga.days() d
CROSS JOIN LATERAL (SELECT saga_id FROM saga.history
                    WHERE version = 1 AND ordinal BETWEEN d.first_ordinal AND d.last_ordinal OFFSET 0) h
CROSS JOIN LATERAL (SELECT saga_id, ordinal, definition_id, status, deadline, wake_at, steps FROM saga.saga
                    WHERE saga_id = h.saga_id AND started_at::date = d.day OFFSET 0) s;

-- The provider has a command while it is leased, and from an answer of "pending" on. Otherwise it is in the queue.
CREATE VIEW saga_effects AS
SELECT d.name AS definition, p.name AS step, s.day,
       count(*) FILTER (WHERE t.executions > 0 OR coalesce(p.branch_of, p.step_number) <= saga.furthest_step(s.steps)) AS sagas,
       sum(t.executions + (live.is_lookup IS FALSE)::int) AS executions,
       sum(CASE WHEN t.attempt > t.executions
                THEN t.attempt - t.executions - saga.skipped_attempts(s.steps, p.step_number, false)
                ELSE 0 END + (live.is_lookup IS TRUE)::int) AS lookups,
       count(*) FILTER (WHERE t.succeeded OR seen.was_reversed) AS effects,
       count(*) FILTER (WHERE seen.was_rejected) AS rejections,
       count(*) FILTER (WHERE seen.was_unknown) AS unknowns,
       count(*) FILTER (WHERE (SELECT count(*) > 0 FROM saga.review_case c WHERE c.saga_id = s.saga_id
                               AND c.command = p.name AND c.kind = 'late_effect')) AS late_effects,
       sum(t.undo_executions + (live.undo_is_lookup IS FALSE)::int) AS undo_executions,
       count(*) FILTER (WHERE t.status = 'undone') AS undos,
       count(seen.seconds) AS answered,
       avg(seen.seconds)::float8 AS avg_seconds,
       percentile_cont(0.95) WITHIN GROUP (ORDER BY seen.seconds) AS p95_seconds,
       max(seen.seconds)::float8 AS max_seconds,
       avg(split.queue_seconds)::float8 AS avg_queue_seconds,
       percentile_cont(0.95) WITHIN GROUP (ORDER BY split.queue_seconds) AS p95_queue_seconds,
       avg(split.provider_seconds)::float8 AS avg_provider_seconds,
       percentile_cont(0.95) WITHIN GROUP (ORDER BY split.provider_seconds) AS p95_provider_seconds
FROM saga.started_by_day s
JOIN saga.definition d USING (definition_id)
CROSS JOIN saga.step_states(s.steps) t
JOIN saga.step p ON p.definition_id = s.definition_id AND p.step_number = t.step_number
CROSS JOIN LATERAL (
    SELECT bool_or(is_lookup) FILTER (WHERE NOT undo AND attempt > t.attempt) AS is_lookup,
           bool_or(is_lookup) FILTER (WHERE undo AND attempt > t.undo_attempt) AS undo_is_lookup
    FROM saga.outbox
    WHERE s.wake_at IS NOT NULL AND ordinal = s.ordinal AND saga_id = s.saga_id AND step_number = p.step_number
) live
CROSS JOIN LATERAL (
    SELECT bool_or(is_own AND event IN ('rejected', 'resolved_rejected', 'children_failed')) AS was_rejected,
           bool_or(is_own AND event IN ('unknown', 'lease_expired') AND NOT was_lookup) AS was_unknown,
           bool_or(is_own AND event = 'reversed') AS was_reversed,
           extract(epoch FROM min(occurred_at) FILTER (WHERE is_answer)
                              - min(occurred_at) FILTER (WHERE version = t.issued_version)) AS seconds,
           extract(epoch FROM sum(occurred_at - CASE WHEN was_pending THEN previous_at
                                                     ELSE greatest(previous_at, coalesce(claimed_at, occurred_at)) END)
                              FILTER (WHERE is_timed AND version > t.issued_version AND NOT was_answered)) AS provider_seconds
    FROM (SELECT version, occurred_at, claimed_at, event, was_lookup, is_own, is_timed, is_answer,
                 lag(occurred_at) OVER earlier AS previous_at,
                 bool_or(is_timed AND event = 'pending') OVER earlier AS was_pending,
                 bool_or(is_answer) OVER earlier AS was_answered
          FROM saga.history h
          CROSS JOIN LATERAL (SELECT command = p.name AND coalesce(disposition, '') NOT IN ('unexpected', 'deferred')) own (is_own)
          CROSS JOIN LATERAL (SELECT is_own AND version >= t.issued_version) timed (is_timed) -- an amendment issues a step anew
          CROSS JOIN LATERAL (SELECT is_timed IS TRUE AND event IN ('succeeded', 'rejected', 'resolved_succeeded',
                                                                    'resolved_rejected', 'children_failed')) answer (is_answer)
          WHERE ordinal = s.ordinal AND saga_id = s.saga_id AND (is_own OR version = t.issued_version)
          WINDOW earlier AS (ORDER BY version ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) entry
) seen
CROSS JOIN LATERAL (
    SELECT CASE WHEN p.kind = 'queue' AND seen.seconds IS NOT NULL THEN coalesce(seen.provider_seconds, 0) END
) provider (seconds)
CROSS JOIN LATERAL (SELECT seen.seconds - provider.seconds AS queue_seconds, provider.seconds AS provider_seconds) split
WHERE t.status NOT IN ('not_started', 'skipped') AND p.kind <> 'parallel'
GROUP BY d.name, p.name, s.day;

COMMENT ON VIEW saga_effects IS 'One row for each definition, step and day: what was asked of providers beside what they did.';
COMMENT ON COLUMN saga_effects.definition IS 'The definition''s name. Its versions are counted together.';
COMMENT ON COLUMN saga_effects.step IS 'The step''s name.';
COMMENT ON COLUMN saga_effects.day IS 'The day the sagas started, in the session''s time zone.';
COMMENT ON COLUMN saga_effects.sagas IS 'How many of them reached the step.';
COMMENT ON COLUMN saga_effects.executions IS 'How often it was handed out to be executed.';
COMMENT ON COLUMN saga_effects.lookups IS 'How often it was handed out to be looked up.';
COMMENT ON COLUMN saga_effects.effects IS 'In how many sagas it had an effect, even one that was undone or taken back since.';
COMMENT ON COLUMN saga_effects.rejections IS 'In how many it was rejected, even if a later try succeeded; for a saga step, in how many its children failed it.';
COMMENT ON COLUMN saga_effects.unknowns IS 'In how many an execution''s outcome was unknown at some time.';
COMMENT ON COLUMN saga_effects.late_effects IS 'In how many it succeeded after it had been given up or undone.';
COMMENT ON COLUMN saga_effects.undo_executions IS 'How often its undo was handed out to be executed.';
COMMENT ON COLUMN saga_effects.undos IS 'In how many it stands undone.';
COMMENT ON COLUMN saga_effects.answered IS 'In how many it has succeeded or been rejected: those that the times are taken from.';
COMMENT ON COLUMN saga_effects.avg_seconds IS 'The mean time from its issue to its success or rejection.';
COMMENT ON COLUMN saga_effects.p95_seconds IS 'The 95th percentile of that time.';
COMMENT ON COLUMN saga_effects.max_seconds IS 'The longest such time.';
COMMENT ON COLUMN saga_effects.avg_queue_seconds IS 'The part of avg_seconds in which the command waited for a worker or for its next attempt. Only for a queue step.';
COMMENT ON COLUMN saga_effects.p95_queue_seconds IS 'The 95th percentile of the time in the queue.';
COMMENT ON COLUMN saga_effects.avg_provider_seconds IS 'The rest of avg_seconds: a worker had claimed the command, or the provider had answered pending.';
COMMENT ON COLUMN saga_effects.p95_provider_seconds IS 'The 95th percentile of the time at the provider.';

-- A child that has stood by has done all its steps, and has no deadline.
CREATE VIEW saga.progress_by_day AS
SELECT s.day, s.definition_id, s.status, s.steps, s.status = 'COMPLETED' OR s.deadline = 'infinity' AS did_all_steps,
       (SELECT labels FROM saga.fact WHERE saga_id = s.saga_id) AS labels,
       (SELECT true FROM saga.child WHERE saga_id = s.saga_id) IS NOT NULL AS is_child
FROM saga.started_by_day s;

CREATE VIEW saga_completion AS
SELECT d.name AS definition, s.day, s.labels, s.is_child,
       count(*) AS started,
       count(*) FILTER (WHERE s.status = 'COMPLETED') AS completed,
       count(*) FILTER (WHERE s.status = 'CANCELLED') AS cancelled,
       count(*) FILTER (WHERE s.status NOT IN ('COMPLETED', 'CANCELLED')) AS unfinished
FROM saga.progress_by_day s
JOIN saga.definition d USING (definition_id)
GROUP BY d.name, s.day, s.labels, s.is_child;

COMMENT ON VIEW saga_completion IS 'One row for each definition, day and set of labels: how its sagas have ended.';
COMMENT ON COLUMN saga_completion.definition IS 'The definition''s name. Its versions are counted together.';
COMMENT ON COLUMN saga_completion.day IS 'The day the sagas started, in the session''s time zone.';
COMMENT ON COLUMN saga_completion.labels IS 'Their labels. NULL if they have none, or were erased.';
COMMENT ON COLUMN saga_completion.is_child IS 'Whether other sagas started them. Leave those out of a count of orders.';
COMMENT ON COLUMN saga_completion.started IS 'How many started: the sum of the next three columns.';
COMMENT ON COLUMN saga_completion.completed IS 'How many are COMPLETED.';
COMMENT ON COLUMN saga_completion.cancelled IS 'How many are CANCELLED.';
COMMENT ON COLUMN saga_completion.unfinished IS 'How many are neither yet.';

-- step_number is the step's place in its latest version, so that all days and labels sort alike.
CREATE VIEW saga_funnel AS
SELECT d.name AS definition, s.day, s.labels, s.is_child, p.name AS step,
       (SELECT later.step_number FROM saga.definition v JOIN saga.step later USING (definition_id)
        WHERE v.name = d.name AND later.name = p.name ORDER BY v.version DESC LIMIT 1) AS step_number,
       sum(s.sagas)::bigint AS started,
       coalesce(sum(s.sagas) FILTER (WHERE s.did_all_steps OR p.step_number <= stage.furthest), 0)::bigint AS reached,
       coalesce(sum(s.sagas) FILTER (WHERE s.did_all_steps OR p.step_number < stage.furthest), 0)::bigint AS passed,
       coalesce(sum(s.sagas) FILTER (WHERE NOT s.did_all_steps AND p.step_number = stage.furthest
                                       AND s.status = 'CANCELLED'), 0)::bigint AS cancelled
FROM (SELECT day, definition_id, labels, is_child, status, did_all_steps, saga.furthest_step(steps) AS furthest, count(*) AS sagas
      FROM saga.progress_by_day
      GROUP BY day, definition_id, labels, is_child, status, did_all_steps, furthest) s
JOIN saga.definition d USING (definition_id)
JOIN saga.step p USING (definition_id)
LEFT JOIN saga.step last ON last.definition_id = s.definition_id AND last.step_number = s.furthest
CROSS JOIN LATERAL (SELECT coalesce(last.branch_of, s.furthest)) stage (furthest)
WHERE p.branch_of IS NULL
GROUP BY d.name, s.day, s.labels, s.is_child, p.name;

COMMENT ON VIEW saga_funnel IS 'One row for each definition, day, set of labels and step: how far its sagas came.';
COMMENT ON COLUMN saga_funnel.definition IS 'The definition''s name. Its versions are counted together.';
COMMENT ON COLUMN saga_funnel.day IS 'The day the sagas started, in the session''s time zone.';
COMMENT ON COLUMN saga_funnel.labels IS 'Their labels. NULL if they have none, or were erased.';
COMMENT ON COLUMN saga_funnel.is_child IS 'Whether other sagas started them. Leave those out of a count of orders.';
COMMENT ON COLUMN saga_funnel.step IS 'The step''s name. A parallel step stands for its branches.';
COMMENT ON COLUMN saga_funnel.step_number IS 'Its place in the latest version that has it, to sort by.';
COMMENT ON COLUMN saga_funnel.started IS 'How many sagas run a version that has the step.';
COMMENT ON COLUMN saga_funnel.reached IS 'How many came to it. A second try does not count again.';
COMMENT ON COLUMN saga_funnel.passed IS 'How many went on from it, even if they skipped it or turned back later.';
COMMENT ON COLUMN saga_funnel.cancelled IS 'How many came no further and are CANCELLED.';
