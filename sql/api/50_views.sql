-- Ids keep their tables' "C" collation: under any other, a look-up could not use the index.

-- History that can be looked up by id. The ids are compared where the planner cannot see it: it would take
-- them to be independent of the ordinals, and expect a single row from the whole join.
CREATE VIEW saga.history_by_id AS
SELECT s.saga_id, coalesce(h.definition_id, s.definition_id) AS definition_id, h.version, h.occurred_at, h.claimed_at, h.attempt, h.was_lookup, h.event,
       h.disposition, h.command, h.status, h.state, h.reason, h.owner, h.actor, h.worker, h.data, h.meta, h.note
FROM saga.saga s
JOIN saga.history h ON h.ordinal = s.ordinal AND coalesce(h.saga_id = s.saga_id, false);

CREATE VIEW saga_instances AS
SELECT s.saga_id, d.name AS definition, d.version AS definition_version, s.status, s.state,
       CASE s.status
           WHEN 'RUNNING' THEN 'processing'
           WHEN 'COMPENSATING' THEN 'cancelling'
           WHEN 'NEEDS_REVIEW' THEN 'needs_attention'
           WHEN 'COMPLETED' THEN 'confirmed'
           WHEN 'CANCELLED' THEN 'cancelled'
       END AS user_status,
       s.reason, s.version, s.started_at, s.updated_at, s.finished_at, s.deadline, s.owner,
       s.wake_at IS NULL AS finished, -- so that NOT finished is the predicate of saga_unfinished
       coalesce(s.finished_at,
                (SELECT occurred_at FROM saga.history
                 WHERE ordinal = s.ordinal AND saga_id = s.saga_id
                   AND version = (SELECT version + 1 FROM saga.history
                                  WHERE ordinal = s.ordinal AND saga_id = s.saga_id AND state <> s.state
                                  ORDER BY version DESC LIMIT 1)),
                s.started_at) AS state_since,
       s.reference, c.parent_id,
       (SELECT p.name FROM saga.saga parent JOIN saga.step p USING (definition_id)
        WHERE parent.saga_id = c.parent_id AND p.step_number = c.step_number) AS parent_step,
       f.labels, f.amount, f.currency
FROM saga.saga s
LEFT JOIN saga.definition d USING (definition_id)
LEFT JOIN saga.child c USING (saga_id)
LEFT JOIN saga.fact f USING (saga_id);

COMMENT ON VIEW saga_instances IS 'One row for each saga.';
COMMENT ON COLUMN saga_instances.saga_id IS 'The id given to saga_start.';
COMMENT ON COLUMN saga_instances.definition IS 'The name of its definition.';
COMMENT ON COLUMN saga_instances.definition_version IS 'The version of the definition that it runs. Only saga_migrate changes it.';
COMMENT ON COLUMN saga_instances.status IS 'RUNNING, COMPENSATING, NEEDS_REVIEW, COMPLETED or CANCELLED.';
COMMENT ON COLUMN saga_instances.state IS 'While RUNNING, how far it is, such as INVENTORY_HELD or PAYMENT_UNKNOWN; else the status.';
COMMENT ON COLUMN saga_instances.user_status IS 'The status for a customer: processing, cancelling, needs_attention, confirmed or cancelled.';
COMMENT ON COLUMN saga_instances.reason IS 'Why it turned back or stopped, such as payment_rejected.';
COMMENT ON COLUMN saga_instances.version IS 'Rises with every recorded change. Pass it as expected_version.';
COMMENT ON COLUMN saga_instances.started_at IS 'When it started.';
COMMENT ON COLUMN saga_instances.updated_at IS 'When its latest change was recorded.';
COMMENT ON COLUMN saga_instances.finished_at IS 'When it became COMPLETED or CANCELLED.';
COMMENT ON COLUMN saga_instances.deadline IS 'When it turns back, unless it is past its pivot. Infinity once a child has stood by.';
COMMENT ON COLUMN saga_instances.owner IS 'Who looks after it, as set by saga_assign.';
COMMENT ON COLUMN saga_instances.finished IS 'Whether it is COMPLETED or CANCELLED. WHERE NOT finished uses an index.';
COMMENT ON COLUMN saga_instances.state_since IS 'When it entered its present state.';
COMMENT ON COLUMN saga_instances.reference IS 'The number that saga_explain gives a customer to quote to support. It has an index.';
COMMENT ON COLUMN saga_instances.parent_id IS 'The saga that started it as a child. It has an index.';
COMMENT ON COLUMN saga_instances.parent_step IS 'The parent''s step that it belongs to.';
COMMENT ON COLUMN saga_instances.labels IS 'Its definition''s labels, from the input. labels @> ''{"tenant": "a"}'' uses an index.';
COMMENT ON COLUMN saga_instances.amount IS 'Its definition''s amount, in minor units.';
COMMENT ON COLUMN saga_instances.currency IS 'Its definition''s currency, as an ISO 4217 code in capitals.';

-- Subqueries where joins would do: with more joins, the planner stops reaching this view by saga_id
-- from another table. A claim leaves the saga's row alone, so the outbox may be one attempt ahead of it.
CREATE VIEW saga_steps AS
SELECT s.saga_id, d.name AS definition, p.name AS step, p.step_number, p.kind,
       (SELECT name FROM saga.step WHERE definition_id = p.definition_id AND step_number = p.branch_of) AS branch_of,
       p.is_pivot AS pivot,
       coalesce(t.status, 'not_started') AS status,
       coalesce(t.succeeded, false) AS succeeded,
       CASE WHEN p.kind IN ('queue', 'function', 'hold')
            THEN saga.effect_id(s.saga_id, s.token, p.step_number, p.name) END AS effect_id,
       coalesce(t.executions, 0) + (live.claim_is_lookup IS FALSE)::int AS executions,
       CASE WHEN t.attempt > t.executions
            THEN t.attempt - t.executions - saga.skipped_attempts(s.steps, p.step_number, false)
            ELSE 0 END + (live.claim_is_lookup IS TRUE)::int AS lookups,
       coalesce(t.undo_executions, 0) + (live.undo_claim_is_lookup IS FALSE)::int AS undo_executions,
       CASE WHEN t.undo_attempt > t.undo_executions
            THEN t.undo_attempt - t.undo_executions - saga.skipped_attempts(s.steps, p.step_number, true)
            ELSE 0 END + (live.undo_claim_is_lookup IS TRUE)::int AS undo_lookups,
       (SELECT occurred_at FROM saga.history
        WHERE ordinal = s.ordinal AND saga_id = s.saga_id AND version = t.issued_version) AS issued_at,
       (live.latest).began_at AS last_attempt_at, (live.latest).worker AS last_worker
FROM saga.saga s
JOIN saga.definition d USING (definition_id)
JOIN saga.step p USING (definition_id)
LEFT JOIN LATERAL saga.step_states(s.steps) t ON t.step_number = p.step_number
CROSS JOIN LATERAL (
    SELECT (SELECT is_lookup FROM saga.outbox
            WHERE s.wake_at IS NOT NULL AND ordinal = s.ordinal AND saga_id = s.saga_id
              AND step_number = p.step_number AND NOT undo AND attempt > t.attempt) AS claim_is_lookup,
           (SELECT is_lookup FROM saga.outbox
            WHERE s.wake_at IS NOT NULL AND ordinal = s.ordinal AND saga_id = s.saga_id
              AND step_number = p.step_number AND undo AND attempt > t.undo_attempt) AS undo_claim_is_lookup,
           (SELECT (claimed_at, worker)::saga.attempt FROM saga.outbox
            WHERE ordinal = s.ordinal AND saga_id = s.saga_id
              AND step_number = p.step_number AND claimed_at IS NOT NULL
            UNION ALL
            SELECT (coalesce(claimed_at, occurred_at), worker)::saga.attempt FROM saga.history
            WHERE ordinal = s.ordinal AND saga_id = s.saga_id AND command IN (p.name, p.name || '.undo')
              AND (claimed_at IS NOT NULL OR (p.kind <> 'queue' AND attempt IS NOT NULL))
            ORDER BY 1 DESC LIMIT 1) AS latest
) live;

COMMENT ON VIEW saga_steps IS 'One row for each step of each saga, reached or not.';
COMMENT ON COLUMN saga_steps.saga_id IS 'The saga.';
COMMENT ON COLUMN saga_steps.definition IS 'The name of the saga''s definition.';
COMMENT ON COLUMN saga_steps.step IS 'The step''s name.';
COMMENT ON COLUMN saga_steps.step_number IS 'Its place in the definition, from 1. A parallel step comes just before its branches.';
COMMENT ON COLUMN saga_steps.kind IS 'queue, function, hold, confirm, wait, sleep, parallel or saga.';
COMMENT ON COLUMN saga_steps.branch_of IS 'The parallel step that it is a branch of.';
COMMENT ON COLUMN saga_steps.pivot IS 'Whether it is the first step that cannot be undone.';
COMMENT ON COLUMN saga_steps.status IS 'not_started, skipped, running, pending, unknown, succeeded, rejected, failed, given_up, reversed, accepted, undoing, undone, nothing_to_undo, undo_failed or undo_accepted.';
COMMENT ON COLUMN saga_steps.succeeded IS 'Whether its effect is known to have happened, even if it was undone since.';
COMMENT ON COLUMN saga_steps.effect_id IS 'What the provider knows the effect by; for a hold step, the hold''s id.';
COMMENT ON COLUMN saga_steps.executions IS 'How often it was handed out to be executed.';
COMMENT ON COLUMN saga_steps.lookups IS 'How often it was handed out to be looked up.';
COMMENT ON COLUMN saga_steps.undo_executions IS 'How often its undo was handed out to be executed.';
COMMENT ON COLUMN saga_steps.undo_lookups IS 'How often its undo was handed out to be looked up.';
COMMENT ON COLUMN saga_steps.issued_at IS 'When the saga reached it.';
COMMENT ON COLUMN saga_steps.last_attempt_at IS 'When the latest attempt at it or its undo began.';
COMMENT ON COLUMN saga_steps.last_worker IS 'The worker that claimed that attempt.';

CREATE VIEW saga_history AS
SELECT h.saga_id, h.version, h.occurred_at, h.event, h.command, h.attempt::bigint,
       CASE WHEN h.was_lookup THEN 'lookup' WHEN h.attempt IS NOT NULL THEN 'execute' END AS mode,
       coalesce(h.disposition, 'applied') AS disposition,
       h.status, h.state, h.reason, h.owner, h.actor, h.worker, h.claimed_at,
       d.name AS definition, d.version AS definition_version
FROM saga.history_by_id h
LEFT JOIN saga.definition d USING (definition_id);

COMMENT ON VIEW saga_history IS 'One row for each recorded change of a saga.';
COMMENT ON COLUMN saga_history.saga_id IS 'The saga.';
COMMENT ON COLUMN saga_history.version IS 'The saga''s version after this change, from 1 and without gaps.';
COMMENT ON COLUMN saga_history.occurred_at IS 'When it was recorded.';
COMMENT ON COLUMN saga_history.event IS 'What happened: started, an outcome, a timer, or a decision of a person.';
COMMENT ON COLUMN saga_history.command IS 'The step, or STEP.undo, that it happened to.';
COMMENT ON COLUMN saga_history.attempt IS 'The attempt that it is about.';
COMMENT ON COLUMN saga_history.mode IS 'What that attempt was: execute or lookup.';
COMMENT ON COLUMN saga_history.disposition IS 'What was made of it, such as applied, deferred, unexpected or conflict.';
COMMENT ON COLUMN saga_history.status IS 'The saga''s status afterwards.';
COMMENT ON COLUMN saga_history.state IS 'The saga''s state afterwards.';
COMMENT ON COLUMN saga_history.reason IS 'The saga''s reason afterwards.';
COMMENT ON COLUMN saga_history.owner IS 'The saga''s owner afterwards.';
COMMENT ON COLUMN saga_history.actor IS 'The database role that made the call.';
COMMENT ON COLUMN saga_history.worker IS 'The worker that held the command''s lease.';
COMMENT ON COLUMN saga_history.claimed_at IS 'When that lease began.';
COMMENT ON COLUMN saga_history.definition IS 'The name of the saga''s definition.';
COMMENT ON COLUMN saga_history.definition_version IS 'The version of the saga''s definition afterwards.';

CREATE VIEW saga_data AS
SELECT h.saga_id, h.version, h.command, v.kind, v.data
FROM saga.history_by_id h
CROSS JOIN LATERAL (
    VALUES (CASE WHEN h.version = 1 THEN 'input'
                 WHEN h.event = 'amended' THEN 'patch'
                 WHEN h.event IN ('succeeded', 'pending', 'resolved_succeeded') THEN 'result'
                 ELSE 'error' END, h.data),
           ('meta', h.meta),
           ('note', to_jsonb(h.note))
) v (kind, data)
WHERE v.data IS NOT NULL
UNION ALL
SELECT l.saga_id, l.version,
       (SELECT p.name FROM saga.step p
        WHERE p.step_number = l.step_number
          AND p.definition_id = coalesce((SELECT definition_id FROM saga.history
                                          WHERE ordinal = s.ordinal AND saga_id = s.saga_id AND version = l.version),
                                         s.definition_id)),
       CASE WHEN l.step_number = 0 THEN 'amended_input' ELSE 'payload' END, l.payload
FROM saga.payload l
JOIN saga.saga s USING (saga_id)
WHERE l.payload IS NOT NULL;

COMMENT ON VIEW saga_data IS 'What customers, providers and operators wrote. No other view shows it.';
COMMENT ON COLUMN saga_data.saga_id IS 'The saga.';
COMMENT ON COLUMN saga_data.version IS 'The row of saga_history that it belongs to.';
COMMENT ON COLUMN saga_data.command IS 'The step, or STEP.undo, that it is about.';
COMMENT ON COLUMN saga_data.kind IS 'input, meta, patch, amended_input, payload (of a step with args, or of an amended saga), result, error or note.';
COMMENT ON COLUMN saga_data.data IS 'The value. A note is a JSON string.';

-- One look-up for each command. Given a join, the planner reads every saga for a long queue, or every
-- unfinished one for each command if the queue was empty at the last ANALYZE.
CREATE VIEW saga_outbox AS
SELECT o.saga_id, p.name || CASE WHEN o.undo THEN '.undo' ELSE '' END AS command,
       d.name AS definition, p.name AS step, o.undo, p.queue,
       CASE WHEN o.is_lookup THEN 'lookup' ELSE 'execute' END AS mode,
       o.attempt::bigint, o.due_at, o.claimed_at,
       CASE WHEN o.claimed_at IS NOT NULL THEN o.worker END AS worker,
       q.queue IS NOT NULL AS paused
FROM saga.outbox o
CROSS JOIN LATERAL (SELECT definition_id FROM saga.saga WHERE saga_id = o.saga_id OFFSET 0) s
JOIN saga.step p ON p.definition_id = s.definition_id AND p.step_number = o.step_number
LEFT JOIN saga.definition d ON d.definition_id = s.definition_id
LEFT JOIN saga.paused_queue q ON q.queue = p.queue;

COMMENT ON VIEW saga_outbox IS 'One row for each command that waits for a worker or is leased to one.';
COMMENT ON COLUMN saga_outbox.saga_id IS 'The saga.';
COMMENT ON COLUMN saga_outbox.command IS 'The step''s name, or STEP.undo.';
COMMENT ON COLUMN saga_outbox.definition IS 'The name of the saga''s definition.';
COMMENT ON COLUMN saga_outbox.step IS 'The step''s name.';
COMMENT ON COLUMN saga_outbox.undo IS 'Whether the command is the step''s undo.';
COMMENT ON COLUMN saga_outbox.queue IS 'The queue that workers claim it from.';
COMMENT ON COLUMN saga_outbox.mode IS 'What the present lease, or else the next, is for: execute or lookup.';
COMMENT ON COLUMN saga_outbox.attempt IS 'The number of its latest claim. It counts them, but jumps after a restore.';
COMMENT ON COLUMN saga_outbox.due_at IS 'When it may be claimed; while it is leased, when the lease ends.';
COMMENT ON COLUMN saga_outbox.claimed_at IS 'When the present lease began; NULL while it waits.';
COMMENT ON COLUMN saga_outbox.worker IS 'The worker that holds the lease.';
COMMENT ON COLUMN saga_outbox.paused IS 'Whether saga_pause has stopped its queue.';

CREATE VIEW saga_inbox AS
SELECT saga_id, command AS consumer, event_id, received_at FROM saga.report_inbox
UNION ALL
SELECT NULL::text COLLATE "C", consumer, event_id, received_at FROM saga.consumer_inbox;

COMMENT ON VIEW saga_inbox IS 'One row for each event id that has been received, and will be a duplicate next time.';
COMMENT ON COLUMN saga_inbox.saga_id IS 'The saga that was reported on; NULL for saga_receive.';
COMMENT ON COLUMN saga_inbox.consumer IS 'The command that was reported on, or the consumer given to saga_receive.';
COMMENT ON COLUMN saga_inbox.event_id IS 'The sender''s id for the event.';
COMMENT ON COLUMN saga_inbox.received_at IS 'When it first came.';

CREATE VIEW saga_cases AS
SELECT c.saga_id, c.command, c.kind, c.opened_at, s.owner, c.closed_at, c.resolution,
       closing.actor AS closed_by, c.opened_version, c.closed_version,
       d.name AS definition, s.status, s.version
FROM saga.review_case c
LEFT JOIN saga.saga s USING (saga_id)
LEFT JOIN saga.definition d USING (definition_id)
LEFT JOIN saga.history closing
       ON closing.ordinal = s.ordinal AND closing.saga_id = c.saga_id AND closing.version = c.closed_version;

COMMENT ON VIEW saga_cases IS 'One row for each matter that needs, or needed, a person''s attention.';
COMMENT ON COLUMN saga_cases.saga_id IS 'The saga.';
COMMENT ON COLUMN saga_cases.command IS 'What to pass to saga_resolve: a step, STEP.undo, or * for a saga that the sweep could not process.';
COMMENT ON COLUMN saga_cases.kind IS 'outcome_unknown, step_failed, undo_failed, conflict, error, hold_lost, late_effect, unexpected_success or cancel_too_late.';
COMMENT ON COLUMN saga_cases.opened_at IS 'When it was opened.';
COMMENT ON COLUMN saga_cases.owner IS 'Who looks after the saga, as set by saga_assign.';
COMMENT ON COLUMN saga_cases.closed_at IS 'When it was closed. WHERE closed_at IS NULL uses an index.';
COMMENT ON COLUMN saga_cases.resolution IS 'An operator''s retry, succeeded, rejected or accept; settled if it closed by itself.';
COMMENT ON COLUMN saga_cases.closed_by IS 'The database role whose call closed it.';
COMMENT ON COLUMN saga_cases.opened_version IS 'The row of saga_history that opened it.';
COMMENT ON COLUMN saga_cases.closed_version IS 'The row of saga_history that closed it.';
COMMENT ON COLUMN saga_cases.definition IS 'The name of the saga''s definition.';
COMMENT ON COLUMN saga_cases.status IS 'The saga''s present status.';
COMMENT ON COLUMN saga_cases.version IS 'The saga''s present version. Pass it as expected_version.';

CREATE VIEW saga_stock AS
SELECT sku, greatest(sum(available - short), 0)::bigint AS available, sum(reserved)::bigint AS reserved,
       sum(confirmed)::bigint AS confirmed, greatest(sum(short - available), 0)::bigint AS short
FROM saga.stock
GROUP BY sku;

COMMENT ON VIEW saga_stock IS 'One row for each SKU. available + reserved + confirmed - short is what was stocked.';
COMMENT ON COLUMN saga_stock.sku IS 'The item.';
COMMENT ON COLUMN saga_stock.available IS 'Units that a new hold can take.';
COMMENT ON COLUMN saga_stock.reserved IS 'Units in holds that are held.';
COMMENT ON COLUMN saga_stock.confirmed IS 'Units that are sold.';
COMMENT ON COLUMN saga_stock.short IS 'Units that are promised, and that a count did not find. Units that come back pay it off first.';

CREATE VIEW saga_holds AS
SELECT h.hold_id, h.saga_id, h.status, h.generation, h.expires_at,
       (SELECT coalesce(jsonb_agg(jsonb_build_object('sku', line.sku, 'quantity', line.quantity)), '[]')
        FROM unnest(h.skus, h.quantities) line (sku, quantity)) AS items,
       h.updated_at
FROM saga.hold h;

COMMENT ON VIEW saga_holds IS 'One row for each hold on stock.';
COMMENT ON COLUMN saga_holds.hold_id IS 'The id given to saga_hold, or a hold step''s effect_id.';
COMMENT ON COLUMN saga_holds.saga_id IS 'The saga that owns it; NULL for saga_hold.';
COMMENT ON COLUMN saga_holds.status IS 'held, confirmed, expired or released. It stays held past expires_at until its stock is taken back.';
COMMENT ON COLUMN saga_holds.generation IS 'Higher than that of any earlier grant; NULL for a release that came before its hold.';
COMMENT ON COLUMN saga_holds.expires_at IS 'From then on it cannot be confirmed.';
COMMENT ON COLUMN saga_holds.items IS 'An array of {"sku", "quantity"}, one for each SKU.';
COMMENT ON COLUMN saga_holds.updated_at IS 'When it last changed.';

CREATE VIEW saga_definitions AS
SELECT d.name, d.version, d.definition, coalesce(unfinished.sagas, 0) AS running, d.defined_at, d.defined_by,
       saga.marked_role(d.role_marker, d.defined_by) AS runs_as
FROM saga.definition d
LEFT JOIN (SELECT definition_id, count(*) AS sagas FROM saga.saga WHERE wake_at IS NOT NULL
           GROUP BY definition_id) unfinished USING (definition_id);

COMMENT ON VIEW saga_definitions IS 'One row for each version of each definition.';
COMMENT ON COLUMN saga_definitions.name IS 'The name given to saga_define.';
COMMENT ON COLUMN saga_definitions.version IS 'From 1. New sagas get the highest.';
COMMENT ON COLUMN saga_definitions.definition IS 'The JSON given to saga_define.';
COMMENT ON COLUMN saga_definitions.running IS 'How many unfinished sagas use this version.';
COMMENT ON COLUMN saga_definitions.defined_at IS 'When it was defined.';
COMMENT ON COLUMN saga_definitions.defined_by IS 'The role that defined it, by its name at the time.';
COMMENT ON COLUMN saga_definitions.runs_as IS 'The role that its function steps run as. NULL if it has none of them, or has lost its role.';
