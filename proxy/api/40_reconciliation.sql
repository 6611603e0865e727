-- An effect id does not say which shard has its saga, so each shard gets the whole page.
CREATE FUNCTION saga_proxy.reconcile(shard int, queue text, effects jsonb, as_of timestamptz)
RETURNS TABLE (effect_id text, saga_id text, finding text)
LANGUAGE plproxy AS $$
    CLUSTER 'saga_shards'; RUN ON shard;
    SELECT r.effect_id, r.saga_id, r.finding FROM @extschema@.saga_reconcile($2, $3, $4) r;
$$;

-- Marks the elements at these places, or with NULL all. A page of the wrong form is left for the shard to refuse.
CREATE FUNCTION saga_proxy.mark_elsewhere(effects jsonb, places boolean[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN jsonb_typeof(effects) = 'array' THEN
        (SELECT coalesce(jsonb_agg(CASE WHEN jsonb_typeof(element) = 'object' AND is_marked IS NOT FALSE
                                        THEN element || '{"elsewhere": true}' ELSE element END ORDER BY place), '[]')
         FROM ROWS FROM (jsonb_array_elements(effects), unnest(places)) WITH ORDINALITY page (element, is_marked, place))
    ELSE effects END
$$;

-- Shard 0 lists the orphans. It is asked last, and is told which effects the others have.
CREATE FUNCTION saga_reconcile(queue text, effects jsonb, as_of timestamptz)
RETURNS TABLE (effect_id text, saga_id text, finding text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last_shard int := saga_proxy.shards() - 1;
    page jsonb := saga_proxy.mark_elsewhere(effects, NULL);
    effect_ids text[];
    saga_ids text[];
    findings text[];
BEGIN
    FOR shard IN REVERSE last_shard .. 0 LOOP
        CONTINUE WHEN shard > 0 AND effects = '[]';
        IF shard = 0 THEN
            page := CASE WHEN last_shard = 0 THEN effects
                         ELSE saga_proxy.mark_elsewhere(effects, ARRAY(SELECT f <> 'orphan' FROM unnest(findings) f)) END;
        END IF;
        SELECT array_agg(r.effect_id ORDER BY place), array_agg(coalesce(known_saga, r.saga_id) ORDER BY place),
               array_agg(CASE WHEN known_saga IS NOT NULL OR r.finding = 'orphan' THEN coalesce(known_finding, r.finding)
                              ELSE r.finding END ORDER BY place)
        INTO effect_ids, saga_ids, findings
        FROM ROWS FROM (saga_proxy.reconcile(shard, queue, page, as_of), unnest(saga_ids), unnest(findings))
             WITH ORDINALITY r (effect_id, saga_id, finding, known_saga, known_finding, place);
    END LOOP;
    -- So that no shard starts an orphan's order again.
    SELECT jsonb_agg(element || '{"orphan": true}') INTO page
    FROM ROWS FROM (jsonb_array_elements(effects), unnest(findings)) e (element, found)
    WHERE e.found = 'orphan' AND element -> 'elsewhere' IS DISTINCT FROM 'true';
    PERFORM saga_proxy.reconcile(other, queue, page, as_of) FROM generate_series(1, last_shard) other WHERE page IS NOT NULL;
    -- For its health check, which does not count a page that is all the others'.
    PERFORM saga_proxy.reconcile(0, queue, '[]', as_of);
    RETURN QUERY SELECT * FROM unnest(effect_ids, saga_ids, findings);
END $$;
COMMENT ON FUNCTION saga_reconcile IS 'Compares a page of a provider''s listing with the sagas of every shard. Repeat it after an error.';

CREATE FUNCTION saga_proxy.dismiss(effect_id text, note text) RETURNS SETOF boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_dismiss; $$;

CREATE FUNCTION saga_dismiss(effect_id text, note text) RETURNS boolean
LANGUAGE sql RETURN (SELECT bool_or(changed) FROM saga_proxy.dismiss(effect_id, note) changed);
COMMENT ON FUNCTION saga_dismiss IS 'Takes an orphan off the list of whichever shard has it.';

CREATE FUNCTION saga_reconcile_every(queue text, every interval) RETURNS void
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON 0; $$;
COMMENT ON FUNCTION saga_reconcile_every IS 'Tells shard 0, which watches over reconciliation, how often a queue is reconciled.';

CREATE VIEW saga_orphans AS
SELECT effect_id, min(queue) AS queue, reference, min(found_at) AS found_at, max(as_of) AS as_of
FROM saga_proxy.saga_orphans()
GROUP BY effect_id, reference;

CREATE VIEW saga_dismissals AS SELECT * FROM saga_proxy.saga_dismissals();
