-- Drives the sagas of fill.sql to their ends, and starts one more.

DO $$
BEGIN
    ASSERT (SELECT jsonb_object_agg(saga_id, ARRAY[situation, amount::text]) FROM saga_money_at_risk)
           @> '{"needs-review": ["in_review", null], "payment-unknown": ["in_doubt", null]}';
    ASSERT (SELECT (sum(started)::bigint, sum(completed)::bigint) FROM saga_completion)
           = (SELECT (count(*), count(*) FILTER (WHERE status = 'COMPLETED')) FROM saga_instances);
    ASSERT (SELECT sum(passed) FROM saga_funnel WHERE step = 'shipping')
           = (SELECT count(*) FROM saga_steps WHERE step = 'shipping' AND succeeded);
    ASSERT (SELECT max(avg_provider_seconds) > 0 FROM saga_effects WHERE step = 'payment');
END $$;

-- Of 100 units, "completed" and then "shipped" each took one away. True counts from any time change nothing.
BEGIN;
SELECT saga_set_stock('SKU-A', on_hand, as_of) - available
FROM saga_stock, (SELECT occurred_at FROM saga_history WHERE saga_id = 'shipped' AND command = 'shipping') shipped,
     LATERAL (VALUES (100, occurred_at - interval '1 day'), (99, occurred_at - interval '1 microsecond'),
                     (98, occurred_at), (98, NULL)) counted (on_hand, as_of)
WHERE sku = 'SKU-A';
ROLLBACK;

-- A worker that claimed before the move reports after it.
SELECT r.saga_id, r.disposition
FROM shop.leased l, saga_advance(l.saga_id, l.command, 'succeeded', '{}', l.attempt, l.idempotency_key) r;

SELECT saga_id, disposition FROM saga_advance('completed', 'payment', 'retry', event_id => 'event-1');
SELECT saga_id, disposition FROM saga_resolve('needs-review', 'payment.undo', 'retry', 'the bank is back');
SELECT saga_id, disposition FROM saga_advance('waiting', 'approval', 'succeeded');

-- Both draw on sequences, which must have moved with the tables.
SELECT saga_define('later', '{"steps": [{"name": "notice", "queue": "mail", "undo": null}]}');
SELECT shop.place('placed-afterwards');
SELECT saga_id FROM saga_holds ORDER BY generation DESC NULLS LAST LIMIT 1;

DO $$
BEGIN
    FOR round IN 1..6 LOOP
        PERFORM set_config('saga.time_shift', format('%s hours', 2 * round), true);
        PERFORM saga_sweep();
        PERFORM FROM saga_claim('{payments,shipping,mail}', 100) c,
            saga_advance(c.saga_id, c.command, 'succeeded', '{}', c.attempt) r WHERE r.version > 0;
    END LOOP;
END $$;

SELECT saga_id, status, reason FROM saga_instances WHERE definition IN ('order', 'review') ORDER BY saga_id COLLATE "C";
SELECT sku, available, reserved, confirmed FROM saga_stock WHERE sku = 'SKU-A';
SELECT saga_id FROM shop.points ORDER BY 1;
