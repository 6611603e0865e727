-- What an upgrade or a restore must keep. Columns are named, since a release may add some.
SET timezone = 'UTC';
SELECT saga_id, definition, definition_version, status, state, reason, version, started_at, finished_at, deadline
FROM saga_instances ORDER BY 1;
SELECT saga_id, step, status, effect_id, executions, lookups FROM saga_steps ORDER BY 1, 2;
SELECT saga_id, version, occurred_at, event, command, attempt, state, actor FROM saga_history ORDER BY 1, 2;
SELECT saga_id, version, command, kind, data FROM saga_data ORDER BY 1, 2, 3, 4;
SELECT saga_id, command, queue, mode, attempt, due_at FROM saga_outbox ORDER BY 1, 2;
SELECT saga_id, consumer, event_id, received_at FROM saga_inbox ORDER BY 1, 2, 3;
SELECT saga_id, command, kind, opened_at, closed_at FROM saga_cases ORDER BY 1, 2, 3;
SELECT sku, available, reserved, confirmed FROM saga_stock ORDER BY 1;
SELECT hold_id, saga_id, status, generation, expires_at, items FROM saga_holds ORDER BY 1;
SELECT name, version, definition, running FROM saga_definitions ORDER BY 1, 2;
