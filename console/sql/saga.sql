SELECT json_build_object(
    'saga', (SELECT to_jsonb(i) || jsonb_build_object('amount', amount::text) FROM saga_instances i WHERE saga_id = $1),
    'input', (SELECT parts FROM quoted WHERE saga_id = $1 AND kind IN ('input', 'amended_input') ORDER BY version DESC LIMIT 1),
    'undos', (SELECT json_object_agg(step, spec -> 'undo') FROM specs JOIN family USING (definition, definition_version)
              WHERE saga_id = $1),
    'versions', ARRAY(SELECT json_build_object('version', version, 'defined_at', defined_at, 'defined_by', defined_by)
                      FROM saga_definitions WHERE name = (SELECT definition FROM family WHERE saga_id = $1)
                      ORDER BY version DESC LIMIT 200),
    'family', ARRAY(SELECT f FROM family f),
    'returns', ARRAY(TABLE returned),
    'has_unlinked_returns', EXISTS (SELECT FROM saga_definitions
                                    WHERE definition @? '$.steps.**.action ? (@ == "refund_part")' AND NOT definition @? '$.labels.order'),
    'summarized', ARRAY(TABLE own),
    'summary', ARRAY(SELECT s FROM summary s ORDER BY saga_id, number),
    'choices', ARRAY(SELECT c FROM saga_choices($1) c),
    'cancel', (SELECT json_build_object('actor', actor, 'occurred_at', occurred_at) FROM saga_history
               WHERE saga_id = $1 AND event IN ('cancel', 'parent_cancelled') ORDER BY version LIMIT 1),
    'steps', ARRAY(SELECT s FROM saga_steps s WHERE saga_id = $1 ORDER BY step_number),
    'outbox', ARRAY(SELECT o FROM saga_outbox o WHERE saga_id = $1 ORDER BY command),
    'cases', ARRAY(SELECT c FROM saga_cases c WHERE saga_id = $1 ORDER BY closed_at DESC NULLS FIRST, opened_version LIMIT 500))
