CREATE FUNCTION saga_own(object text, saga_id text, effect_id text, mode text DEFAULT 'take') RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_own IS 'Whether this saga owns a provider''s object. The first to ask does, for good.';

-- Payments and labels that sagas got before any worker asked for them. The first saga_own in a database records these.
CREATE VIEW saga.unrecorded_owner AS
SELECT DISTINCT ON (digest) s.token, s.ordinal, t.step_number,
       sha256(convert_to(h.data ->> 'id', 'UTF8')) AS digest
FROM ((SELECT saga_id, token, ordinal, definition_id FROM saga.saga
       WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT 100000)
      UNION ALL
      (SELECT saga_id, token, ordinal, definition_id FROM saga.saga
       WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT 100000)) s
JOIN saga.step t ON t.definition_id = s.definition_id AND t.queue IS NOT NULL
                AND t.action IN ('authorize', 'capture', 'confirm', 'buy')
JOIN saga.history h ON (h.ordinal, h.saga_id, h.command) = (s.ordinal, s.saga_id, t.name)
WHERE h.event IN ('succeeded', 'pending') AND h.data ->> 'id' IS NOT NULL
ORDER BY digest, h.event = 'succeeded' DESC, s.ordinal, t.step_number;

CREATE FUNCTION saga_owner(object text) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('saga_id', s.saga_id, 'step', t.name,
                              'effect_id', saga.effect_id(s.saga_id, s.token, t.step_number, t.name))
    FROM (SELECT token, ordinal, step_number FROM saga.owner
          WHERE digest = sha256(convert_to(object, 'UTF8')) AND is_final
          UNION ALL
          SELECT token, ordinal, step_number FROM saga.unrecorded_owner
          WHERE digest = sha256(convert_to(object, 'UTF8')) AND NOT EXISTS (SELECT FROM saga.owner)) o
    JOIN saga.history h ON (h.ordinal, h.version, h.token) = (o.ordinal, 1, o.token)
    JOIN saga.saga s ON (s.saga_id, s.token) = (h.saga_id, o.token)
    JOIN saga.step t ON (t.definition_id, t.step_number) = (s.definition_id, o.step_number)
$$;
COMMENT ON FUNCTION saga_owner IS 'The saga of this database that owns a provider''s object, or NULL.';
