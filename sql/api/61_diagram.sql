-- Writes ASCII punctuation as Mermaid's entity codes, so that a name can neither end its label nor be markup.
CREATE FUNCTION saga.mermaid_text(plain text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT string_agg(CASE WHEN letter COLLATE "C" ~ '[^A-Za-z0-9_. -]' AND octet_length(letter) = 1
                               THEN '#' || ascii(letter) || ';' ELSE letter END, '' ORDER BY place)
        FROM string_to_table(plain, NULL) WITH ORDINALITY letters (letter, place));

-- Nodes are named by step number, since a step may be called "end" or another word of Mermaid's.
CREATE FUNCTION saga.diagram_lines(of_definition int) RETURNS SETOF text
LANGUAGE sql STABLE STRICT
BEGIN ATOMIC
    WITH step AS (
        SELECT step_number AS number, coalesce(branch_of, step_number) AS stage, kind, is_pivot, undo,
               concat_ws('<br/>',
                         name || CASE WHEN is_pivot THEN ' (pivot)' ELSE '' END
                              || CASE WHEN is_conditional THEN ' (conditional)' ELSE '' END,
                         concat_ws(': ', saga.mermaid_text(coalesce(queue, kind)), saga.mermaid_text(action)),
                         saga.mermaid_text(state)) AS label,
               name IN (SELECT written ->> 'name'
                        FROM saga.definition d, unnest('{$.steps[*], $.steps[*].parallel[*]}'::jsonpath[]) steps,
                             jsonb_path_query(d.definition, steps) written
                        WHERE d.definition_id = of_definition AND written @> '{"undo_always": true}') AS is_always_undone
        FROM saga.step
        WHERE definition_id = of_definition
    ), stage_end AS (
        SELECT 0 AS stage, 'started' AS node
        UNION ALL
        SELECT stage, 's' || number FROM step WHERE kind <> 'parallel'
    ), line (part, number, text) AS (
        VALUES (0, 0, 'started(["ACCEPTED"])'), (2, 0, 'completed(["COMPLETED"])')
        UNION ALL
        SELECT 1, number, format(CASE WHEN is_pivot THEN 's%s{{"%s"}}' ELSE 's%s["%s"]' END, number, label)
        FROM step
        UNION ALL
        SELECT 3, stage, format('%s --> %s', node,
                                coalesce((SELECT 's' || min(later.stage) FROM step later
                                          WHERE later.stage > stage_end.stage), 'completed'))
        FROM stage_end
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
