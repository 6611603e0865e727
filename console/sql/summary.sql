-- What each step of the saga and its descendants has left, with the entries that say why.
, specs AS (
    SELECT d.name AS definition, d.version AS definition_version, spec ->> 'name' AS step, spec
    FROM saga_definitions d, jsonb_array_elements(d.definition -> 'steps') stage,
         jsonb_array_elements(coalesce(stage -> 'parallel', jsonb_build_array(stage))) spec
    WHERE (d.name, d.version) IN (SELECT definition, definition_version FROM family)
), summary AS (
    SELECT f.saga_id, s.step, s.effect, s.number, t.succeeded, t.kind, coalesce(spec ->> 'action', s.step) AS action,
           spec ->> 'undo' AS undo,
           coalesce(spec -> 'undo' = 'null', false) AND NOT t.pivot AS is_harmless,
           (SELECT parts FROM quoted WHERE spec ? 'args'
              AND (saga_id, version, kind, command) = (f.saga_id, s.payload_version, 'payload', s.step) LIMIT 1) AS payload,
           (SELECT parts FROM quoted WHERE (saga_id, version, kind) = (f.saga_id, s.result_version, 'result')) AS result,
           ARRAY(SELECT to_jsonb(e) || jsonb_build_object(
                            'said', (SELECT parts FROM quoted
                                     WHERE (saga_id, version) = (f.saga_id, e.version) AND kind IN ('error', 'result')),
                            'note', (SELECT parts ->> 'message' FROM quoted
                                     WHERE (saga_id, version, kind) = (f.saga_id, e.version, 'note')))
                 FROM (SELECT version, occurred_at, event, command, disposition, actor,
                              row_number() OVER (PARTITION BY command, event ORDER BY version DESC) AS age
                       FROM saga_history WHERE saga_id = f.saga_id AND command IN (s.step, s.step || '.undo')) e
                 WHERE age = 1 OR (event IN ('reversed', 'rejected', 'twice') AND age <= 100)
                 ORDER BY e.version) AS entries
    FROM own JOIN family f USING (saga_id)
    CROSS JOIN saga_summary(f.saga_id) WITH ORDINALITY s (step, effect, payload_version, result_version, number)
    CROSS JOIN LATERAL (SELECT succeeded, kind, pivot FROM saga_steps WHERE saga_id = f.saga_id AND step = s.step OFFSET 0) t
    JOIN specs p ON (p.definition, p.definition_version, p.step) = (f.definition, f.definition_version, s.step)
)
