-- What must hold between any two calls. Each row names a promise that does not.
CREATE FUNCTION broken_promises() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT format('stock of %s is %s/%s/%s of %s', sku, available, reserved, confirmed, stocked.quantity)
    FROM saga_stock FULL JOIN stocked USING (sku)
    WHERE available + reserved + confirmed IS DISTINCT FROM stocked.quantity
       OR least(available, reserved, confirmed) < 0;

    RETURN QUERY
    SELECT format('stock of %s differs from its holds', s.sku)
    FROM saga_stock s,
         LATERAL (SELECT coalesce(sum(quantity) FILTER (WHERE h.status = 'held'), 0) AS held,
                         coalesce(sum(quantity) FILTER (WHERE h.status = 'confirmed'), 0) AS confirmed
                  FROM saga_holds h, jsonb_to_recordset(h.items) AS line (sku text, quantity bigint)
                  WHERE line.sku = s.sku) lines
    WHERE (s.reserved, s.confirmed) <> (lines.held, lines.confirmed);

    -- No view shows timers.
    RETURN QUERY
    SELECT format('%s has no command, timer or case', i.saga_id)
    FROM saga_instances i JOIN saga.saga private USING (saga_id)
    WHERE i.status NOT IN ('COMPLETED', 'CANCELLED') AND NOT coalesce(isfinite(private.wake_at), false)
      AND NOT EXISTS (SELECT FROM saga_outbox o WHERE o.saga_id = i.saga_id)
      AND NOT EXISTS (SELECT FROM saga_cases c WHERE c.saga_id = i.saga_id AND c.closed_at IS NULL);

    -- saga_outbox would not show it.
    RETURN QUERY
    SELECT format('%s is finished and has a command', saga_id)
    FROM saga.outbox JOIN saga_instances USING (saga_id) WHERE finished;

    RETURN QUERY
    SELECT format('%s needs review and has no case', i.saga_id) FROM saga_instances i
    WHERE i.status = 'NEEDS_REVIEW'
      AND NOT EXISTS (SELECT FROM saga_cases c WHERE c.saga_id = i.saga_id AND c.closed_at IS NULL);

    RETURN QUERY
    SELECT format('%s is %s, %s, %s', saga_id, status, state, user_status) FROM saga_instances
    WHERE (status <> 'RUNNING' AND state <> status)
       OR (finished_at IS NOT NULL) <> (status IN ('COMPLETED', 'CANCELLED'))
       OR (status, user_status) NOT IN (('RUNNING', 'processing'), ('COMPENSATING', 'cancelling'),
              ('NEEDS_REVIEW', 'needs_attention'), ('COMPLETED', 'confirmed'), ('CANCELLED', 'cancelled'));

    RETURN QUERY
    SELECT format('%s is cancelled and still holds stock', saga_id)
    FROM saga_instances i JOIN saga_holds h USING (saga_id)
    WHERE i.status = 'CANCELLED' AND h.status IN ('held', 'confirmed');

    RETURN QUERY
    SELECT format('%s left COMPLETED', saga_id) FROM saga_history h JOIN saga_instances i USING (saga_id)
    WHERE h.status = 'COMPLETED' AND i.status <> 'COMPLETED';

    RETURN QUERY
    SELECT format('the history of %s does not number its versions', i.saga_id) FROM saga_instances i
    WHERE ARRAY(SELECT h.version FROM saga_history h WHERE h.saga_id = i.saga_id ORDER BY 1)
          <> ARRAY(SELECT generate_series(1, i.version));

    RETURN QUERY
    SELECT format('%s replays as %s', i.saga_id, to_jsonb(r))
    FROM saga_instances i LEFT JOIN LATERAL saga_replay(i.saga_id) r ON true
    WHERE NOT coalesce(to_jsonb(r) <@ (to_jsonb(i) || jsonb_build_object('steps',
              (SELECT jsonb_object_agg(step, status) FROM saga_steps s WHERE s.saga_id = i.saga_id))), false);
END $$;

-- What must hold once every request has arrived and every answer has been reported.
CREATE FUNCTION broken_endings() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT format('%s is stuck in %s', saga_id, state) FROM saga_instances
    WHERE status IN ('RUNNING', 'COMPENSATING');

    RETURN QUERY
    SELECT format('%s is %s, and %s stands %s times', i.saga_id, i.status, s.step, standing)
    FROM saga_instances i JOIN saga_steps s USING (saga_id), provider.standing(i.saga_id, s.step) standing
    WHERE EXISTS (SELECT FROM delivery d WHERE (d.sent).effect_id = s.effect_id)
      AND CASE WHEN standing NOT IN (0, 1) THEN true
               WHEN EXISTS (SELECT FROM saga_cases c
                            WHERE c.saga_id = i.saga_id AND split_part(c.command, '.', 1) = s.step
                              AND (c.resolution = 'accept' OR (c.kind = 'conflict' AND c.closed_at IS NULL))) THEN false
               WHEN i.status = 'COMPLETED' THEN standing <> 1
               WHEN i.status = 'CANCELLED' THEN standing <> 0 AND s.step <> ALL (ARRAY(SELECT step FROM harmless))
          END;
END $$;
