-- What the machine tells a customer. The pivot is a step number, or 0.
CREATE FUNCTION saga.outlook(steps bytea, status text, pivot int,
                             OUT phase text, OUT can_cancel boolean, OUT turned_back boolean)
AS 'MODULE_PATHNAME', 'saga_outlook' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- NULL for a language that we lack, or that the database's encoding cannot hold.
CREATE FUNCTION saga.default_message(name text, language text) RETURNS text
AS 'MODULE_PATHNAME', 'saga_default_message' LANGUAGE c STABLE STRICT;

CREATE FUNCTION saga.custom_message(definition jsonb, phase text, locale text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT texts ->> phase FROM pg_catalog.jsonb_each(definition -> 'messages') AS m (name, texts)
        WHERE pg_catalog.lower(pg_catalog.replace(name, '_', '-') COLLATE "C") = locale LIMIT 1);

CREATE FUNCTION saga_explain(saga_id text, locale text DEFAULT 'en') RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    tag          text := lower(replace(locale, '_', '-') COLLATE "C");
    language     text := split_part(tag, '-', 1);
    instance     record;
    steps        record;
    phase        text;
    message_name text;
BEGIN
    IF saga_id IS NULL OR locale IS NULL THEN
        RAISE null_value_not_allowed
            USING MESSAGE = format('%s must not be null', CASE WHEN saga_id IS NULL THEN 'saga_id' ELSE 'locale' END);
    END IF;

    SELECT s.saga_id, s.definition_id, s.steps, d.definition, i.user_status, i.reference, outlook.*
    INTO instance
    FROM saga.saga s
    JOIN saga.definition d USING (definition_id)
    JOIN @extschema@.saga_instances i USING (saga_id)
    CROSS JOIN saga.outlook(s.steps, s.status, coalesce((SELECT p.step_number FROM saga.step p
                                                         WHERE p.definition_id = s.definition_id AND p.is_pivot), 0)) outlook
    WHERE s.saga_id = saga_explain.saga_id COLLATE "C";
    IF NOT FOUND THEN
        RAISE SQLSTATE 'SG001' USING MESSAGE = format('saga "%s" does not exist', left(saga_id, 200));
    END IF;

    -- A step counts as undoing or undone only if it is known to have happened. An undo that was sent
    -- to be safe may answer "succeeded" with nothing charged.
    SELECT coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'done'), '[]') AS done,
           coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'failed'), '[]') AS failed,
           coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'undoing'), '[]') AS undoing,
           coalesce(jsonb_agg(name ORDER BY step_number) FILTER (WHERE list = 'undone'), '[]') AS undone,
           bool_or(status IN ('accepted', 'undo_accepted')) AS was_let_stand,
           -- A coupon or stock given back is no news to a customer whose card was declined.
           bool_or(list = 'undone' AND kind = 'queue') AS had_effects
    INTO steps
    FROM (SELECT p.step_number, p.name, p.kind, t.status,
                 CASE WHEN p.kind = 'parallel' THEN NULL
                      WHEN t.status = 'succeeded' AND p.kind = 'confirm' AND instance.turned_back THEN NULL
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
          JOIN saga.step p ON p.definition_id = instance.definition_id AND p.step_number = t.step_number) listed;

    phase := instance.phase;
    message_name := CASE WHEN phase = 'undone' AND steps.was_let_stand THEN 'undone_in_part'
                         WHEN phase = 'undone' AND steps.had_effects THEN 'undone_after_effects'
                         ELSE phase END;

    RETURN jsonb_build_object(
        'user_status', instance.user_status, 'phase', phase,
        'done', steps.done, 'failed', steps.failed, 'undoing', steps.undoing, 'undone', steps.undone,
        'can_cancel', instance.can_cancel,
        'reference', instance.reference,
        'message', coalesce(saga.custom_message(instance.definition, phase, tag),
                            saga.custom_message(instance.definition, phase, language),
                            saga.default_message(message_name, language),
                            saga.custom_message(instance.definition, phase, 'en'),
                            saga.default_message(message_name, 'en')));
END $$;
COMMENT ON FUNCTION saga_explain IS 'Says where a saga stands, for the customer''s screen.';
