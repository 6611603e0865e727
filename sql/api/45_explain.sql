-- What the machine tells a customer. The pivot is a step number, or 0. The array has the steps that expose a value.
CREATE FUNCTION saga.outlook(steps bytea, status text, pivot int, exposing int[],
                             OUT phase text, OUT can_cancel boolean, OUT turned_back boolean, OUT goes_on boolean)
AS 'MODULE_PATHNAME', 'saga_outlook' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- The answer that each step stands on: pending, succeeded or rejected. Or else not_asked, for one that was given
-- up unsent, or not_needed, for a wait that the saga went on without. Other steps have no row.
CREATE FUNCTION saga.step_answers(steps bytea) RETURNS TABLE (step_number int, answer text, result_version bigint)
AS 'MODULE_PATHNAME', 'saga_step_answers' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 5;

-- The history entry of a step's present answer. A result stays on record when a later answer brings none, so this
-- makes sure that the first card's redirect is not shown for the second, or after the payment.
CREATE FUNCTION saga.answer_data(ordinal bigint, saga_id text, step text, kind text, answer text, result_version bigint)
RETURNS jsonb LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    entry record;
BEGIN
    FOR entry IN
        SELECT h.version, h.event, h.data FROM saga.history h
        WHERE h.ordinal = ordinal AND h.saga_id = saga_id COLLATE "C" AND h.version >= result_version
          AND h.command = step COLLATE "C"
          AND (h.version = result_version OR h.event IN ('reversed', 'resolved_rejected')
               OR (h.event = 'rejected' AND h.disposition IS DISTINCT FROM 'conflict')
               OR (h.event = 'resolved_retry' AND answer = 'rejected'))
        ORDER BY h.version DESC
    LOOP
        IF answer <> 'rejected' THEN
            RETURN CASE WHEN entry.version = result_version AND (entry.event = 'pending') = (answer = 'pending')
                        THEN entry.data END;
        END IF;
        -- A rejection that came ahead of its wait is recorded again, with no data, when the saga gets there.
        CONTINUE WHEN kind = 'wait' AND entry.event = 'rejected' AND entry.data IS NULL;
        RETURN CASE WHEN entry.event = 'rejected' THEN entry.data END;
    END LOOP;
    RETURN NULL;
END $$;

-- A saga's phase and details. A parent is in the phase that its unfinished children put it in.
CREATE FUNCTION saga.standing(saga_id text, OUT phase text, OUT can_cancel boolean, OUT turned_back boolean,
                              OUT details jsonb)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    instance     record;
    exposing     int[];
    pending      text[];
    goes_on      boolean;
    child_phases text[];
BEGIN
    SELECT s.ordinal, s.definition_id, s.steps, s.status, d.definition, d.children IS NOT NULL AS has_children,
           coalesce((SELECT p.step_number FROM saga.step p WHERE p.definition_id = s.definition_id AND p.is_pivot), 0) AS pivot
    INTO instance
    FROM saga.saga s JOIN saga.definition d USING (definition_id)
    WHERE s.saga_id = saga_id COLLATE "C";
    IF NOT FOUND THEN
        RAISE SQLSTATE 'SG001' USING MESSAGE = format('saga "%s" does not exist', left(saga_id, 200));
    END IF;

    SELECT jsonb_object_agg(p.name, shown.fields), array_agg(p.step_number),
           array_agg(p.name) FILTER (WHERE a.answer = 'pending')
    INTO details, exposing, pending
    FROM jsonb_array_elements(jsonb_path_query_array(instance.definition, '$.steps[*] ? (exists (@.expose))')
                              || jsonb_path_query_array(instance.definition, '$.steps[*].parallel[*] ? (exists (@.expose))')) source
    JOIN saga.step p ON p.definition_id = instance.definition_id AND p.name = source ->> 'name'
    JOIN saga.step_answers(instance.steps) a ON a.step_number = p.step_number AND a.answer IN ('pending', 'succeeded', 'rejected')
    CROSS JOIN saga.answer_data(instance.ordinal, saga_id, p.name, p.kind, a.answer, a.result_version) data
    CROSS JOIN LATERAL (SELECT jsonb_object_agg(key, data -> key) FROM jsonb_array_elements_text(source -> 'expose') key
                        WHERE data -> key <> 'null') shown (fields)
    WHERE shown.fields IS NOT NULL;

    SELECT o.phase, o.can_cancel, o.turned_back, o.goes_on INTO phase, can_cancel, turned_back, goes_on
    FROM saga.outlook(instance.steps, instance.status, instance.pivot, coalesce(exposing, '{}')) o;

    -- Nobody is sent to pay for an order that is being cancelled, or has stopped.
    details := coalesce(details, '{}') - CASE WHEN phase <> 'action_required' AND pending IS NOT NULL THEN pending ELSE '{}' END;

    IF instance.has_children AND phase IN ('processing', 'checking', 'undoing') THEN
        child_phases := ARRAY(SELECT (saga.standing(c.saga_id)).phase FROM saga.child c JOIN saga.saga s USING (saga_id)
                              WHERE c.parent_id = saga_id COLLATE "C" AND s.finished_at IS NULL AND s.state <> 'AWAITING_PARENT');
        phase := CASE WHEN phase = 'undoing' THEN CASE WHEN 'undo_failed' = ANY (child_phases) THEN 'undo_failed' ELSE phase END
                      WHEN instance.status = 'RUNNING' AND goes_on AND 'action_required' = ANY (child_phases) THEN 'action_required'
                      WHEN child_phases && '{checking, undo_failed}' THEN 'checking'
                      ELSE phase END;
    END IF;
END $$;

-- Picks the message of a cancelled saga, by its own steps and those of its descendants.
CREATE FUNCTION saga.undone_message(saga_id text) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN (WITH RECURSIVE family (id) AS (
                SELECT saga_id COLLATE "C"
                UNION ALL
                SELECT c.saga_id FROM family JOIN saga.child c ON c.parent_id = family.id)
            SELECT CASE WHEN bool_or(t.status IN ('accepted', 'undo_accepted')) THEN 'undone_in_part'
                        -- A coupon or stock given back is no news to a customer whose card was declined.
                        WHEN bool_or(t.succeeded AND t.status = 'undone' AND p.kind = 'queue') THEN 'undone_after_effects'
                        ELSE 'undone' END
            FROM family
            CROSS JOIN LATERAL (SELECT s.definition_id, s.steps FROM saga.saga s WHERE s.saga_id = family.id OFFSET 0) s
            CROSS JOIN saga.step_states(s.steps) t
            JOIN saga.step p ON p.definition_id = s.definition_id AND p.step_number = t.step_number);
END $$;

-- NULL for a language that we lack, or that the database's encoding cannot hold.
CREATE FUNCTION saga.default_message(name text, language text) RETURNS text
AS 'MODULE_PATHNAME', 'saga_default_message' LANGUAGE c STABLE STRICT;

CREATE FUNCTION saga.custom_message(definition jsonb, phase text, locale text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT texts ->> phase FROM pg_catalog.jsonb_each(definition -> 'messages') AS m (name, texts)
        WHERE pg_catalog.lower(pg_catalog.replace(name, '_', '-') COLLATE "C") = locale LIMIT 1);

CREATE FUNCTION saga_explain(saga_id text, locale text DEFAULT 'en') RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    tag          text := lower(replace(locale, '_', '-') COLLATE "C");
    language     text := split_part(tag, '-', 1);
    standing     record;
    instance     record;
    steps        record;
    phase        text;
    message_name text;
BEGIN
    IF saga_id IS NULL OR locale IS NULL THEN
        RAISE null_value_not_allowed
            USING MESSAGE = format('%s must not be null', CASE WHEN saga_id IS NULL THEN 'saga_id' ELSE 'locale' END);
    END IF;

    standing := saga.standing(saga_id);
    SELECT s.saga_id, s.definition_id, s.steps, s.version, d.definition, i.user_status, i.reference, i.amount, i.currency
    INTO instance
    FROM saga.saga s
    JOIN saga.definition d USING (definition_id)
    JOIN @extschema@.saga_instances i USING (saga_id)
    WHERE s.saga_id = saga_explain.saga_id COLLATE "C";

    -- A step counts as undoing or undone only if it is known to have happened. An undo that was sent
    -- to be safe may answer "succeeded" with nothing charged.
    SELECT coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'done'), '[]') AS done,
           coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'failed'), '[]') AS failed,
           coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'undoing'), '[]') AS undoing,
           coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'undone'), '[]') AS undone
    INTO steps
    FROM (SELECT p.step_number, p.name, p.kind, t.status,
                 CASE WHEN p.kind = 'parallel' OR a.answer IN ('not_asked', 'not_needed') AND p.kind <> 'saga' THEN NULL
                      WHEN t.status = 'succeeded' AND p.kind = 'confirm' AND standing.turned_back THEN NULL
                      WHEN t.status = 'succeeded' THEN 'done'
                      WHEN t.status IN ('rejected', 'reversed') THEN 'failed'
                      WHEN t.succeeded AND t.status IN ('accepted', 'undo_accepted') THEN 'done'
                      WHEN t.succeeded AND t.status IN ('undoing', 'undo_failed') THEN 'undoing'
                      WHEN t.succeeded AND t.status = 'undone' THEN 'undone'
                      WHEN EXISTS (SELECT FROM saga.review_case c
                                   WHERE c.saga_id = instance.saga_id AND c.command = p.name
                                     AND c.kind = 'outcome_unknown' AND c.closed_version IS NULL) THEN NULL
                      WHEN t.status IN ('failed', 'undone', 'nothing_to_undo') THEN 'failed'
                 END AS list
          FROM saga.step_states(instance.steps) t
          LEFT JOIN saga.step_answers(instance.steps) a ON a.step_number = t.step_number
          JOIN saga.step p ON p.definition_id = instance.definition_id AND p.step_number = t.step_number) listed;

    phase := standing.phase;
    message_name := CASE WHEN phase = 'undone' THEN saga.undone_message(saga_id) ELSE phase END;

    RETURN jsonb_build_object(
        'user_status', instance.user_status, 'phase', phase,
        'done', steps.done, 'failed', steps.failed, 'undoing', steps.undoing, 'undone', steps.undone,
        'can_cancel', standing.can_cancel,
        'reference', instance.reference, 'version', instance.version,
        'details', standing.details, 'amount', instance.amount, 'currency', instance.currency,
        'message', coalesce(saga.custom_message(instance.definition, phase, tag),
                            saga.custom_message(instance.definition, phase, language),
                            saga.default_message(message_name, language),
                            saga.custom_message(instance.definition, phase, 'en'),
                            saga.default_message(message_name, 'en')));
END $$;
COMMENT ON FUNCTION saga_explain IS 'Says where a saga stands, for the customer''s screen.';
