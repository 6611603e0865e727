-- Both functions have the caller's rights, because pg_cron runs a job as the role that scheduled it.
-- Each writes a script, and runs it if pg_cron is in this database or else puts it in the error's hint.
-- Job names hold at most 63 bytes, so a long database name is hashed.

CREATE FUNCTION saga_schedule(retention interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $function$
DECLARE
    database text := current_database();
    suffix text := CASE WHEN octet_length(database) <= 48 THEN database ELSE md5(database) END;
    sweep_job text := 'saga_ext sweep ' || suffix;
    purge_job text := 'saga_ext purge ' || suffix;
    trim_job text := 'saga_ext trim ' || suffix;
    api regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'saga_ext');
    cron_is_here boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron');
    cron_database text := (SELECT setting FROM pg_settings WHERE name = 'cron.database_name');
    schedule_here text := CASE WHEN cron_is_here THEN 'SELECT cron.schedule(%L, %L, %L);'
                               ELSE 'SELECT cron.schedule_in_database(%L, %L, %L, %L, %L);' END;
    cron_is_loaded boolean := cron_database IS NOT NULL;
    -- pg_cron keeps a job of each name for each role, and an earlier role's purge would go on deleting.
    replaced_jobs text := format('FROM cron.job WHERE jobname IN (%L, %L) AND username <> %L '
                                 'OR jobname = %L AND username <> current_user',
                                 sweep_job, purge_job, current_user, trim_job);
    timeout_ms int := (SELECT reset_val FROM pg_settings WHERE name = 'statement_timeout');
    script text;
BEGIN
    IF retention <= interval '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('retention must be positive, not "%s"', retention),
            HINT = 'Leave it out to keep finished sagas for ever.';
    END IF;

    -- Most roles may not read pg_cron's settings, and the refusal shows that it is loaded.
    BEGIN
        PERFORM current_setting('cron.database_name', true);
    EXCEPTION WHEN insufficient_privilege THEN
        cron_is_loaded := true;
    END;
    IF NOT cron_is_loaded THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'pg_cron is not loaded',
            DETAIL = 'Without a sweep, no timeout, deadline or expired hold is acted on.',
            HINT = format('Install pg_cron, set shared_preload_libraries = ''pg_cron'' and cron.database_name = %L, '
                          'restart the server and run CREATE EXTENSION pg_cron. Or have another scheduler run '
                          'CALL saga_sweep_loop(''1 minute'') every minute.', database);
    END IF;
    IF cron_database = database AND NOT cron_is_here THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('extension "pg_cron" is not created in database "%s"', database),
            HINT = 'Run CREATE EXTENSION pg_cron first.';
    END IF;

    IF timeout_ms BETWEEN 1 AND 119999 THEN
        RAISE WARNING USING MESSAGE = format('a statement_timeout of %s ms can cut the sweep short', timeout_ms),
            DETAIL = 'The sweep is one statement that runs for a minute. Once it is cancelled, timeouts wait for the next.',
            HINT = format('Schedule as a role of its own, after ALTER ROLE ... IN DATABASE %I SET statement_timeout = 0.',
                          database);
    END IF;

    script := concat_ws(E'\n',
        format('DELETE FROM cron.job_run_details WHERE jobid IN (SELECT jobid %s);', replaced_jobs),
        format('SELECT cron.unschedule(jobid) %s;', replaced_jobs),
        -- pg_cron starts an overdue run as soon as the one before ends, so these loops leave no gap.
        format(schedule_here, sweep_job, '* * * * *',
               format('CALL %s.saga_sweep_loop(''1 minute'')', api), database, current_user),
        CASE WHEN retention IS NULL
            THEN format('SELECT cron.unschedule(jobid) FROM cron.job WHERE jobname = %L;', purge_job)
            ELSE format(schedule_here, purge_job, '*/10 * * * *',
                        format('DO %L', format('BEGIN WHILE %s.saga_purge(%L::pg_catalog.interval, 1000) >= 1000 '
                                               'LOOP COMMIT; END LOOP; END', api, retention)),
                        database, current_user)
        END,
        -- pg_cron logs every run and deletes none. This keeps about a day of ours.
        format('SELECT cron.schedule(%L, %L, %L);', trim_job, '0 * * * *',
               format('DELETE FROM cron.job_run_details WHERE runid IN (SELECT runid FROM cron.job_run_details '
                      'JOIN cron.job USING (jobid) WHERE jobname IN (%L, %L, %L) ORDER BY runid DESC OFFSET 1600)',
                      sweep_job, purge_job, trim_job)));

    IF NOT cron_is_here THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot schedule jobs from database "%s"', database),
            DETAIL = format('pg_cron keeps its jobs in %s.',
                            coalesce('database "' || cron_database || '"', 'the database that cron.database_name names')),
            HINT = E'Run this there, as a superuser:\nCREATE EXTENSION IF NOT EXISTS pg_cron;\n' || script;
    END IF;
    EXECUTE script;
END $function$;
COMMENT ON FUNCTION saga_schedule IS
    'Has pg_cron sweep this database, and purge sagas that finished more than the retention ago. Safe to repeat.';

CREATE FUNCTION saga_unschedule() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $function$
DECLARE
    database text := current_database();
    suffix text := CASE WHEN octet_length(database) <= 48 THEN database ELSE md5(database) END;
    jobs text := format('FROM cron.job WHERE jobname IN (%L, %L, %L)',
                        'saga_ext sweep ' || suffix, 'saga_ext purge ' || suffix, 'saga_ext trim ' || suffix);
    script text := format(E'DELETE FROM cron.job_run_details WHERE jobid IN (SELECT jobid %1$s);\n'
                          'SELECT cron.unschedule(jobid) %1$s;', jobs);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('extension "pg_cron" is not created in database "%s"', database),
            HINT = E'If the jobs were scheduled from another database, run this there, as a superuser:\n' || script;
    END IF;
    EXECUTE script;
END $function$;
COMMENT ON FUNCTION saga_unschedule IS 'Removes the jobs that saga_schedule made, and their run log.';
