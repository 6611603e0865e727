-- Writes ASCII punctuation as Mermaid's entity codes, so that a name can neither end its label nor be markup.
CREATE FUNCTION saga.mermaid_text(plain text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT string_agg(CASE WHEN letter COLLATE "C" ~ '[^A-Za-z0-9_. -]' AND octet_length(letter) = 1
                               THEN '#' || ascii(letter) || ';' ELSE letter END, '' ORDER BY place)
        FROM string_to_table(plain, NULL) WITH ORDINALITY letters (letter, place));

-- The lines of a step's label after its name, from the step as it was written.
CREATE FUNCTION saga.diagram_details(runner text, action text, state text, written jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN concat_ws('<br/>',
    concat_ws(': ', saga.mermaid_text(runner), saga.mermaid_text(action),
              (SELECT string_agg(saga.mermaid_text(child #>> '{}'), ', or else ' ORDER BY place)
               FROM jsonb_path_query(written, 'lax $.saga[*]') WITH ORDINALITY children (child, place))),
    'for each of ' || saga.mermaid_text(written ->> 'each'),
    CASE WHEN written ? 'each' THEN coalesce(written ->> 'require', 'all') || ' must succeed' END,
    (SELECT 'time from ' || saga.mermaid_text(given)
     FROM concat(written ->> 'ttl', written ->> 'wait', written ->> 'sleep') given WHERE strpos(given, '$') > 0),
    saga.mermaid_text(state));

-- Nodes are named by step number, since a step may be called "end" or another word of Mermaid's.
CREATE FUNCTION saga.diagram_lines(of_definition int) RETURNS SETOF text
LANGUAGE sql STABLE STRICT
BEGIN ATOMIC
    WITH step AS (
        SELECT step_number AS number, coalesce(branch_of, step_number) AS stage, kind, is_pivot, written,
               CASE WHEN kind = 'saga' AND NOT bool_or(is_pivot) OVER (ORDER BY step_number)
                    THEN 'cancel the children' ELSE undo END AS undo,
               concat_ws('<br/>',
                         s.name || CASE WHEN is_pivot THEN ' (pivot)' ELSE '' END
                                || CASE WHEN is_conditional THEN ' (conditional)' ELSE '' END
                                || CASE WHEN written @> '{"optional": true}' THEN ' (optional)' ELSE '' END,
                         saga.diagram_details(coalesce(queue, kind), action, state, written)) AS label,
               written @> '{"undo_always": true}' AS is_always_undone
        FROM saga.step s
        LEFT JOIN (SELECT written
                   FROM saga.definition d, unnest('{$.steps[*], $.steps[*].parallel[*]}'::jsonpath[]) steps,
                        jsonb_path_query(d.definition, steps) written
                   WHERE d.definition_id = of_definition) source ON written ->> 'name' = s.name
        WHERE s.definition_id = of_definition
    ), stage_end AS (
        SELECT 0 AS stage, 'started' AS node, '-->' AS arrow
        UNION ALL
        SELECT stage, 's' || number, CASE WHEN written @> '{"optional": true}' THEN '-- done or failed -->'
                                          WHEN written @> '{"on_timeout": "continue"}' THEN '-- answered or timed out -->'
                                          ELSE '-->' END
        FROM step WHERE kind <> 'parallel'
    ), line (part, number, text) AS (
        SELECT 0, 0, format('started(["ACCEPTED%s"])',
                            (SELECT '<br/>deadline from ' || saga.mermaid_text(d.definition ->> 'deadline') FROM saga.definition d
                             WHERE d.definition_id = of_definition AND strpos(d.definition ->> 'deadline', '$') > 0))
        UNION ALL
        VALUES (2, 0, 'completed(["COMPLETED"])')
        UNION ALL
        SELECT 1, number, format(CASE WHEN is_pivot THEN 's%s{{"%s"}}' WHEN kind = 'saga' THEN 's%s[["%s"]]'
                                      ELSE 's%s["%s"]' END, number, label)
        FROM step
        UNION ALL
        SELECT 3, stage, format('%s %s %s', node, arrow,
                                coalesce((SELECT 's' || min(later.stage) FROM step later
                                          WHERE later.stage > stage_end.stage), 'completed'))
        FROM stage_end
        UNION ALL
        SELECT 3, stage, format('s%s -- "rejected, then amended within %s<br/>at most %s tries" --> s%1$s', number,
                                saga.mermaid_text(written #>> '{on_reject,wait}'),
                                coalesce(trim_scale((written #>> '{on_reject,times}')::numeric), 3))
        FROM step WHERE jsonb_typeof(written -> 'on_reject') = 'object'
        UNION ALL
        SELECT 3, stage - 1, format('s%s --> s%s', stage, number) FROM step WHERE stage <> number
        UNION ALL
        SELECT 4, number, format('s%s -. %s .-> u%1$s("%3$s")', number,
                                 CASE WHEN is_always_undone THEN 'undo always' ELSE 'undo' END, saga.mermaid_text(undo))
        FROM step WHERE undo IS NOT NULL
        UNION ALL
        SELECT 5, -undone.number, format('u%s -.-> %s', undone.number,
                                         coalesce('u' || next.number, 'cancelled(["CANCELLED"])'))
        FROM step undone
        LEFT JOIN step next ON next.undo IS NOT NULL
                           AND next.stage = (SELECT max(earlier.stage) FROM step earlier
                                             WHERE earlier.stage < undone.stage AND earlier.undo IS NOT NULL)
        WHERE undone.undo IS NOT NULL
        UNION ALL
        SELECT 6, number, format('style s%s stroke-width:4px', number) FROM step WHERE is_pivot
    )
    SELECT text FROM line ORDER BY part, number, text COLLATE "C";
END;

CREATE FUNCTION saga_diagram(name text, version int DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    definition_id int := (SELECT d.definition_id FROM saga.definition d
                          WHERE d.name = name AND d.version = coalesce(version, d.version)
                          ORDER BY d.version DESC LIMIT 1);
BEGIN
    IF name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'name must not be null';
    ELSIF definition_id IS NULL THEN
        RAISE SQLSTATE 'SG002' USING
            MESSAGE = concat('version ' || version || ' of ', format('saga definition "%s" does not exist', name)),
            HINT = 'saga_definitions lists them.';
    END IF;
    RETURN array_to_string('flowchart TD'::text || ARRAY(SELECT saga.diagram_lines(definition_id)), E'\n    ');
END $$;
COMMENT ON FUNCTION saga_diagram IS 'Draws a definition as a Mermaid flowchart, with its undos and its pivot.';
