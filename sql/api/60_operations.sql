CREATE FUNCTION saga_pause(queue text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_pause IS 'Stops claims from a queue. False if it was already paused.';

CREATE FUNCTION saga_resume(queue text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_resume IS 'Lets workers claim from a queue again, and forgets its remembered pace. False if it was not paused.';

CREATE FUNCTION saga_erase(saga_id text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_erase IS 'Blanks a finished saga''s customer data and keeps its history. False if none was left.';

CREATE FUNCTION saga_purge(older_than interval, max_count int DEFAULT 1000) RETURNS int
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_purge IS 'Removes old finished sagas, then old holds and inbox rows, and returns how many.';

CREATE FUNCTION saga_replay(INOUT saga_id text, INOUT version bigint DEFAULT NULL,
                            OUT definition text, OUT definition_version int, OUT status text, OUT state text,
                            OUT reason text, OUT owner text, OUT started_at timestamptz,
                            OUT updated_at timestamptz, OUT steps jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    ordinal bigint := (SELECT s.ordinal FROM saga.saga s WHERE s.saga_id = saga_id);
    latest bigint := (SELECT max(h.version) FROM saga.history h WHERE h.ordinal = ordinal AND h.saga_id = saga_id);
    definition_id int;
BEGIN
    IF saga_id IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'saga_id must not be null';
    ELSIF latest IS NULL THEN
        RAISE SQLSTATE 'SG001' USING MESSAGE = format('saga "%s" does not exist', saga_id);
    ELSIF version NOT BETWEEN 1 AND latest THEN
        RAISE invalid_parameter_value USING MESSAGE = format('saga "%s" has no version %s', saga_id, version),
            HINT = format('Its versions are 1 to %s.', latest);
    END IF;
    version := coalesce(version, latest);

    SELECT d.definition_id, d.name, d.version INTO definition_id, definition, definition_version
    FROM saga.history h JOIN saga.definition d ON d.definition_id = h.definition_id
    WHERE h.ordinal = ordinal AND h.saga_id = saga_id AND h.version <= version
    ORDER BY h.version DESC LIMIT 1;

    SELECT h.occurred_at INTO started_at
    FROM saga.history h WHERE h.ordinal = ordinal AND h.saga_id = saga_id AND h.version = 1;

    SELECT h.status, h.state, h.reason, h.owner, h.occurred_at INTO status, state, reason, owner, updated_at
    FROM saga.history h
    WHERE h.ordinal = ordinal AND h.saga_id = saga_id AND h.version = version;

    SELECT jsonb_object_agg(p.name, coalesce(last_change.status, 'not_started')) INTO steps
    FROM saga.step p
    LEFT JOIN (SELECT DISTINCT ON (c.step_number) c.step_number, c.status
               FROM saga.history h CROSS JOIN saga.step_changes(h.step_changes) c
               WHERE h.ordinal = ordinal AND h.saga_id = saga_id AND h.version <= version
               ORDER BY c.step_number, h.version DESC) last_change USING (step_number)
    WHERE p.definition_id = definition_id;
END $$;
COMMENT ON FUNCTION saga_replay IS 'Rebuilds a saga as it stood at a version, from its history.';
