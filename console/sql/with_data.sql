-- The parts of inputs, payloads, results and errors that a summary quotes, and the notes.
WITH RECURSIVE quoted AS NOT MATERIALIZED (
    SELECT saga_id, version, command, kind,
           CASE WHEN jsonb_typeof(data) = 'object'
                THEN (SELECT coalesce(jsonb_object_agg(key, left(data ->> key, 300)), '{}')
                      FROM unnest('{amount, currency, balance, id, status, error, message, reason, code, decline_code,
                                    failure_reason, payment_intent, payment_key}'::text[]) key
                      WHERE data ->> key IS NOT NULL)
                ELSE jsonb_build_object('message', left(data #>> '{}', 1000)) END AS parts
    FROM saga_data
)
