-- What the definitions of fill.sql do. Every later release must print the same.
SELECT extversion <> '0.1.0' AS is_later FROM pg_extension WHERE extname = 'saga_ext' \gset
BEGIN;
SELECT r.saga_id, r.state FROM unnest('{bare_number,loose}'::text[]) name,
    saga_start(name, name, '{"items": [{"sku": "SKU-OLD", "quantity": 1}], "psp": "toss", "amount": 5}') r;
SELECT saga_id, round(extract(epoch FROM expires_at - started_at))
FROM saga_holds JOIN saga_instances USING (saga_id) WHERE definition IN ('bare_number', 'loose') ORDER BY 1;
\if :is_later
SELECT FROM saga_activate('a restored database hands nothing out');
\endif
SELECT c.saga_id, c.queue, c.action, c.payload, r.state
FROM saga_claim('{$.input.psp}', 10) c, saga_advance(c.saga_id, c.command, 'succeeded', '{}', c.attempt) r ORDER BY 1;
SELECT (saga_cancel('loose-in-flight')).state;
SELECT saga_id, queue, action FROM saga_claim('{$.input.psp}', 10);
ROLLBACK;

-- What 0.1.0 stored also gains what later releases do better.
BEGIN;
\if :is_later
SELECT FROM saga_activate('a restored database hands nothing out');
\endif
SELECT string_agg(payload::text, ' ') FROM saga_claim_events('{backlog}');
\if :is_later
DO $$
DECLARE
    plan jsonb;
BEGIN
    EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT FROM saga_claim_events('{backlog}') INTO plan;
    ASSERT (plan #> '{0,Plan,Shared Hit Blocks}')::int + (plan #> '{0,Plan,Shared Read Blocks}')::int < 100,
           'a claim read the blocked backlog';
END $$;
ALTER ROLE admin RENAME TO renamed;
CREATE ROLE admin;
DO $$ BEGIN ASSERT (SELECT runs_as FROM saga_definitions WHERE name = 'gift') = 'renamed'; END $$;
\endif
SELECT state FROM saga_start('gift', 'after-rename');
ROLLBACK;

-- A call that 0.1.0 had begun may have charged, so its payment is no other saga's to take.
\if :is_later
BEGIN;
SELECT FROM saga_activate('a restored database hands nothing out');
SAVEPOINT unowned;
DO $$ BEGIN
    ASSERT (SELECT array_agg(saga_id) FROM (SELECT * FROM saga_steps WHERE saga_id ^@ 'twin-' AND step = 'payment'
                                            ORDER BY saga_id DESC) twins
            WHERE saga_own('pi_twins', saga_id, effect_id)) = '{twin-sent}', 'the twin that was not sent took the payment';
END $$;
ROLLBACK TO unowned;
SELECT FROM saga_advance('twin-sent', 'payment', 'succeeded', '{"id": "pi_other"}');
DO $$ BEGIN ASSERT saga_owner('pi_twins') IS NULL, 'the next step passed for a call that 0.1.0 had begun'; END $$;
ROLLBACK;
\endif
