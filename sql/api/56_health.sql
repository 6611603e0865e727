-- Each check is a view or a function that says what is wrong, or gives NULL.

CREATE FUNCTION saga.time_since(earlier timestamptz) RETURNS interval
LANGUAGE sql STABLE PARALLEL RESTRICTED RETURN date_trunc('second', saga.now() - earlier);

CREATE VIEW saga.sweep_problem (problem) AS
SELECT CASE WHEN max(swept_at) IS NULL THEN 'No sweep has run.'
            WHEN saga.time_since(max(swept_at)) > '90 seconds'
                THEN format('The last sweep was %s ago.', saga.time_since(max(swept_at))) END
FROM saga.last_sweep;

CREATE VIEW saga.timer_problem (problem) AS
SELECT format('Timers, leases and holds that are over 90 seconds late: %s, the oldest by %s.',
              count(*), saga.time_since(min(due_at)))
FROM (SELECT wake_at FROM saga.saga
      UNION ALL SELECT due_at FROM saga.outbox WHERE lane = ''
      UNION ALL SELECT expires_at FROM saga.hold WHERE status = 'held' AND saga_id IS NULL) timer (due_at)
WHERE due_at < saga.now() - interval '90 seconds'
HAVING count(*) > 0;

-- A function, since pg_cron's tables may not exist. The rest of an error may quote a customer's row.
CREATE FUNCTION saga.cron_problem() RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron') THEN
        RETURN NULL;
    END IF;
    RETURN (
        WITH ours AS (
            SELECT jobid, coalesce(jobname::text, jobid::text) AS name, active, command ~ 'saga_sweep' AS sweeps
            FROM cron.job
            WHERE database = current_database() AND (command ~ 'saga_(sweep|purge)' OR jobname ~ '^saga_ext ')
        ), problems (problem) AS (
            SELECT 'No job sweeps this database.'
            FROM saga.sweep_problem
            WHERE problem IS NOT NULL AND NOT EXISTS (SELECT FROM ours WHERE sweeps)
            UNION ALL
            SELECT format('Job "%s" is switched off.', name) FROM ours WHERE NOT active
            UNION ALL
            SELECT format('Job "%s" failed: %s.', ours.name, split_part(latest.return_message, E'\n', 1))
            FROM ours
            CROSS JOIN LATERAL (SELECT status, return_message FROM cron.job_run_details run
                                WHERE run.jobid = ours.jobid AND status IN ('running', 'succeeded', 'failed')
                                ORDER BY runid DESC LIMIT 1) latest
            WHERE ours.active AND latest.status = 'failed'
        )
        SELECT string_agg(problem, ' ' ORDER BY problem) FROM problems);
END $$;

-- A command past its deadline or its hold cannot be claimed: that one waits for the sweep.
CREATE VIEW saga.queue_problem (problem) AS
SELECT string_agg(format(CASE WHEN EXISTS (SELECT FROM saga_outbox leased WHERE leased.queue = late.queue
                                           AND leased.claimed_at IS NOT NULL AND leased.due_at > saga.now())
                              THEN 'Workers are behind on queue "%s": %s waiting, the oldest for %s.'
                              ELSE 'Nobody is claiming from queue "%s": %s waiting, the oldest for %s.' END,
                         queue, commands, saga.time_since(due_at)), ' ' ORDER BY queue)
FROM (SELECT lane AS queue, count(*) AS commands, min(due_at) AS due_at
      FROM saga.outbox
      WHERE lane <> '' AND lane NOT IN (SELECT queue FROM saga.paused_queue) AND due_at <= saga.now()
        AND saga.may_claim(deadline, hold_expires_at, saga.now())
      GROUP BY lane
      HAVING min(due_at) < saga.now() - interval '1 minute') late;

-- A command that can no longer be claimed is counted before the sweep has turned its saga back.
CREATE VIEW saga.overload_problem (problem) AS
SELECT string_agg(format(CASE WHEN shed > 0 THEN 'Queue "%s" sheds orders: %s ran out of time in the last 5 minutes.'
                              ELSE 'Queue "%s" is behind, which can hold back the orders that need it.' END,
                         queue, shed), ' ' ORDER BY queue)
FROM (SELECT queue, sum(shed) AS shed, sum(sum(shed)) OVER () AS all_shed
      FROM (SELECT queue, shed FROM saga.queue_load WHERE kept_up = 0 AND noted_at > saga.now() - interval '5 minutes'
            UNION ALL
            SELECT lane, 1 FROM saga.outbox WHERE lane <> '' AND NOT saga.may_claim(deadline, hold_expires_at, saga.now())) entry
      GROUP BY queue) queues
WHERE all_shed > 0;

-- It is the first calls' queue that sheds or waits then, and more workers there would not help.
CREATE VIEW saga.pace_problem (problem) AS
SELECT string_agg(format('Orders that need "%s" are held to that queue''s remembered pace, %s calls a second. '
                         'If it has become faster, call saga_resume(%L).', queue, round(pace::numeric, 2), queue),
                  ' ' ORDER BY queue)
FROM saga.slow_queue
WHERE pace IS NOT NULL
  AND ((SELECT problem FROM saga.overload_problem) IS NOT NULL
       OR trial_began IS NOT NULL
          AND EXISTS (SELECT FROM saga.outbox WHERE is_first_call AND due_at < saga.now() - interval '1 minute'));

CREATE VIEW saga.clock_problem (problem) AS
SELECT format('Sagas dated in the future: %s, the furthest by %s. The first is "%s".',
              count(DISTINCT saga_id), -saga.time_since(max(dated_at)), min(saga_id))
FROM (SELECT saga_id, updated_at FROM saga.saga WHERE wake_at IS NOT NULL
      UNION ALL SELECT saga_id, finished_at FROM saga.saga
      UNION ALL SELECT saga_id, claimed_at FROM saga.outbox WHERE lane = '') dates (saga_id, dated_at)
WHERE dated_at > saga.now() + interval '1 minute'
HAVING count(*) > 0;

CREATE VIEW saga.event_problem (problem) AS
SELECT string_agg(format('Events of topic "%s" are not being delivered: %s waiting, the oldest for %s.',
                         topic, events, saga.time_since(emitted_at)), ' ' ORDER BY topic)
FROM (SELECT topic, count(*) AS events, min(emitted_at) AS emitted_at
      FROM saga.event
      GROUP BY topic
      HAVING min(emitted_at) < saga.now() - interval '1 minute') late;

CREATE VIEW saga.pause_problem (problem) AS
SELECT string_agg(format('Queue "%s" was paused by %s %s ago.', queue, paused_by, saga.time_since(paused_at)),
                  ' ' ORDER BY queue)
FROM saga.paused_queue;

CREATE VIEW saga.case_problem (problem) AS
SELECT format('Open cases without an owner: %s, the oldest for %s.', count(*), saga.time_since(min(opened_at)))
FROM saga_cases
WHERE closed_at IS NULL AND owner IS NULL
HAVING count(*) > 0;

-- One table that cannot be read must not silence the other checks. The error's message could quote a row.
CREATE FUNCTION saga.stale_row_problem(relation oid, definition text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT format('Rows of table %s that do not show their saga''s state: %s. The first is of "%s".',
                          relation::regclass, count(*), min(saga_id))
            FROM saga.stale_rows(relation, definition) saga_id
            HAVING count(*) > 0);
EXCEPTION WHEN OTHERS THEN
    RETURN format('Table %s cannot be compared with the states of "%s" (SQLSTATE %s), as after an enum label is renamed.',
                  relation::regclass, definition, SQLSTATE);
END $$;

-- A function, so that the reader needs no right to the tables or their schemas.
CREATE FUNCTION saga.attachment_problem() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        WITH attachment AS MATERIALIZED (
            TABLE saga.attachment
        ), problems (problem) AS (
            SELECT format('Table %s is not attached to "%s", as an earlier table of that name was.', table_name, definition)
            FROM saga.attached_name n
            WHERE to_regclass(table_name) IS NOT NULL
              AND NOT EXISTS (SELECT FROM attachment WHERE relation = to_regclass(table_name) AND definition = n.definition)
            UNION ALL
            SELECT format('A trigger that attaches table %s to "%s" is dropped or disabled.', relation::regclass, definition)
            FROM attachment WHERE NOT is_whole
            UNION ALL
            SELECT saga.stale_row_problem(relation, definition) FROM attachment
        )
        SELECT string_agg(problem, ' ' ORDER BY problem) FROM problems);
END $$;

CREATE VIEW saga.erasure_problem (problem) AS
SELECT format('Erased sagas that a late report has reopened: %s. The first is "%s".', count(*), min(saga_id))
FROM saga.reopened
HAVING count(*) > 0;

CREATE VIEW saga.overdue_problem (problem) AS
SELECT format('Sagas past a step''s stale_after: %s.', count(*)) FROM saga_overdue HAVING count(*) > 0;

-- A function, since pg_stat_activity hides other roles' sessions from the role that reads a view.
CREATE FUNCTION saga.vacuum_problem() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT string_agg(problem, ' ' ORDER BY problem)
    FROM (SELECT format('Process %s has held a snapshot or a transaction open for %s.',
                        pid, saga.time_since(xact_start))
          FROM pg_stat_activity
          WHERE datname = current_database() AND pid <> pg_backend_pid() AND leader_pid IS NULL
            AND backend_type <> 'autovacuum worker' AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
            AND coalesce(backend_xmin, backend_xid) IS NOT NULL AND saga.time_since(xact_start) > '5 minutes'
          UNION ALL
          SELECT format('Transaction %s has been prepared for %s.', transaction, saga.time_since(prepared))
          FROM pg_prepared_xacts
          WHERE database = current_database() AND saga.time_since(prepared) > '5 minutes'
          UNION ALL
          SELECT format('%s holds a snapshot that is %s transactions old.', holder, age(oldest))
          FROM (SELECT format('Replication slot "%s"', slot_name), xmin FROM pg_replication_slots
                UNION ALL
                SELECT format('Standby "%s"', application_name), backend_xmin FROM pg_stat_replication
          ) standby (holder, oldest)
          WHERE age(oldest) > 1000000
    ) problems (problem);
END;

CREATE VIEW saga.stock_problem (problem) AS
SELECT string_agg(problem, ' ' ORDER BY is_wrong DESC)
FROM (SELECT is_wrong,
             CASE WHEN is_wrong
                 THEN format('SKUs that do not add up: %s. The first is "%s". Something other than saga_ext wrote '
                             'its tables, or a restore was partial: compare before selling more.', count(*), min(sku))
                 ELSE format('SKUs with more promised than was counted: %s, such as %s. Restock them, or cancel orders.',
                             count(*), array_to_string((array_agg(format('"%s" (%s short)', sku, short)
                                                                  ORDER BY short DESC, sku))[:5], ', ')) END AS problem
      FROM (SELECT sku, sum(short - available) AS short,
                   sum(available) + sum(reserved) + sum(confirmed) - sum(short) <> sum(stocked)
                       OR sum(reserved) <> sum(held) OR sum(confirmed) < 0 AS is_wrong
            FROM (SELECT sku, available, reserved, confirmed, short, stocked, 0 AS held FROM saga.stock
                  UNION ALL
                  SELECT line.sku, 0, 0, 0, 0, 0, line.quantity
                  FROM saga.hold h CROSS JOIN unnest(h.skus, h.quantities) line (sku, quantity)
                  WHERE h.status = 'held') entry
            GROUP BY sku) total
      WHERE is_wrong OR short > 0
      GROUP BY is_wrong) kind;

-- A function, to switch JIT off: on tables without statistics, compiling takes far longer than the checks.
CREATE FUNCTION saga.health() RETURNS TABLE (check_name text, ok boolean, detail text)
LANGUAGE sql STABLE SECURITY DEFINER ROWS 15 SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
SELECT check_name, problem IS NULL AS ok, coalesce(problem || ' ' || advice, all_clear) AS detail
FROM (VALUES
    ('active', (SELECT problem FROM saga.activation_problem),
     'Nothing is claimed, swept or expired. Reconcile with the providers, then call saga_activate(). Leave a copy for tests inactive unless its workers cannot reach them.',
     'The database is active.'),
    ('sweep', (SELECT problem FROM saga.sweep_problem),
     'Until one runs, no timeout, deadline or expired hold is acted on. Run saga_schedule(), and check that pg_cron is running.',
     'A sweep ran in the last 90 seconds.'),
    ('cron', saga.cron_problem(),
     'See cron.job and cron.job_run_details. saga_schedule() puts missing jobs back.',
     'No pg_cron job in this database is failing.'),
    ('timers', (SELECT problem FROM saga.timer_problem),
     'If the sweep runs, it cannot keep up or the sagas are locked: look for long transactions, and run more saga_sweep_loop() sessions.',
     'Timers are handled on time.'),
    ('queues', (SELECT problem FROM saga.queue_problem),
     'Start a worker for the queue, or raise its concurrency and rate.',
     'No command has waited over a minute for a worker.'),
    ('overload', nullif(concat_ws(' ', (TABLE saga.overload_problem), (TABLE saga.pace_problem)), ''),
     'Orders that run out of time are cancelled. Add workers, raise their concurrency and rate, or take fewer orders.',
     'No order has run out of time while it waited for a worker.'),
    ('events', (SELECT problem FROM saga.event_problem),
     'Run a relay for the topic, and check that it can reach its broker.',
     'No event has waited over a minute for a relay.'),
    ('paused', (SELECT problem FROM saga.pause_problem),
     'Deadlines and holds run on meanwhile. Call saga_resume() when the provider is back.',
     'No queue is paused.'),
    ('cases', (SELECT problem FROM saga.case_problem),
     'Find them in saga_cases, and call saga_assign() or saga_resolve().',
     'Every open case has an owner.'),
    ('reconciled', (SELECT problem FROM saga.reconciliation_problem),
     'What a lost webhook would have told goes unnoticed meanwhile. Read the worker''s log, or load the statement. saga_reconcile_every() sets how often it is due.',
     'No queue''s reconciliation is overdue.'),
    ('orphans', (SELECT problem FROM saga.orphan_problem),
     'Find them in saga_orphans. Take each back at the provider, or call saga_dismiss().',
     'No provider has shown an effect that no saga has.'),
    ('roles', (SELECT problem FROM saga.role_problem),
     'Each such step opens a case. Give the version''s JSON to saga_define() again, as the role that should run them.',
     'Every function step has a role to run as.'),
    ('attached', saga.attachment_problem(),
     'Call saga_attach() again, which also brings the rows up to date, or saga_detach() if the table needs no sagas.',
     'Attached tables show their sagas'' states.'),
    ('erased', (SELECT problem FROM saga.erasure_problem),
     'Its commands go out without a payload. Once it has finished, check the outcome at the provider and call saga_erase() again.',
     'No erased saga has been reopened.'),
    ('overdue', (SELECT problem FROM saga.overdue_problem),
     'saga_overdue lists them.',
     'No saga is past a step''s stale_after.'),
    ('clock', (SELECT problem FROM saga.clock_problem),
     'The clock was ahead, or is behind. Their commands and timers wait until it gets there: correct it, or cancel them.',
     'No saga is dated in the future.'),
    ('vacuum', saga.vacuum_problem(),
     'Vacuum cannot remove finished commands meanwhile, so claims get slower. End it, and run long reports on a standby without hot_standby_feedback.',
     'No old snapshot holds back vacuum.'),
    ('stock', (SELECT problem FROM saga.stock_problem),
     'saga_stock has the counts, and saga_holds the orders.',
     'Stock adds up, matches the holds, and is not short.')
) checks (check_name, problem, advice, all_clear);
END;

CREATE VIEW saga_health AS SELECT check_name, ok, detail COLLATE "C" AS detail FROM saga.health();

COMMENT ON VIEW saga_health IS 'One row for each check. Alert on WHERE NOT ok.';
COMMENT ON COLUMN saga_health.check_name IS 'Which check it is, such as sweep, queues or stock.';
COMMENT ON COLUMN saga_health.ok IS 'False when something needs doing.';
COMMENT ON COLUMN saga_health.detail IS 'What is wrong and what to do about it, for a person to read.';
