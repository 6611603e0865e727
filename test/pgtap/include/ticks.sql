-- Workers that take so many calls a tick. Every call takes one tick.
CREATE TABLE in_flight (sent saga_command);
CREATE TABLE ledger (saga_id text, action text, tick int);
CREATE TABLE seen (detail text);
SELECT saga_restock('SKU-A', 1000000);

-- Only elapse() moves the clock, so a slow machine gives the same results.
SET saga.clock_stopped = on;
CREATE TABLE clock AS SELECT interval '0' AS shift;
CREATE PROCEDURE elapse(duration interval) LANGUAGE sql AS $$
    UPDATE clock SET shift = shift + duration RETURNING set_config('saga.time_shift', shift::text, false)
$$;

-- A hold of 100 seconds, a charge on each of the queues, the confirm, and a shipment. On "check", nothing is charged.
CREATE FUNCTION purchase(queues text[], timeout text DEFAULT '30 seconds') RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('deadline', '200 seconds', 'steps',
    '[{"name": "stock", "hold": "$.input.items", "ttl": "100 seconds"}]'::jsonb
    || (SELECT jsonb_agg(jsonb_build_object('name', 'call' || n, 'queue', queue, 'timeout', timeout,
                             'action', CASE queue WHEN 'check' THEN 'check' ELSE 'charge' END,
                             'undo', CASE WHEN queue <> 'check' THEN 'refund' END) ORDER BY n)
        FROM unnest(queues) WITH ORDINALITY q (queue, n))
    || '[{"name": "keep", "confirm": "stock"}, {"name": "ship", "queue": "ship", "pivot": true}]');

CREATE SEQUENCE order_number;
CREATE FUNCTION place(definition text, count int) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(saga_start(definition, definition || '/' || nextval('order_number'),
                                '{"items": [{"sku": "SKU-A", "quantity": 1}], "parts": [1, 2, 3]}'))
        FROM generate_series(1, count));

CREATE FUNCTION pass_reviews(charged int) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(saga_advance(saga_id, 'review', 'succeeded'))
        FROM (SELECT saga_id FROM ledger GROUP BY saga_id HAVING min(tick) = charged) due);

-- One call reports all that were in flight, and claims.
CREATE PROCEDURE exchange(calls jsonb, tick int) LANGUAGE sql AS $$
    WITH ended AS (DELETE FROM in_flight RETURNING (sent).*),
         entered AS (INSERT INTO ledger SELECT saga_id, action, tick FROM ended)
    INSERT INTO in_flight
    SELECT jsonb_populate_record(NULL::saga_command, to_jsonb(e))
    FROM (SELECT array_agg(key) queues, array_agg(value::int) counts FROM jsonb_each_text(calls)) room,
         (SELECT array_agg(saga_id) ids, array_agg(command) commands, array_agg('succeeded'::text) outcomes,
                 array_agg(attempt) attempts FROM ended) reports,
         saga_exchange(queues, counts, 'w', ids, commands, outcomes, NULL, attempts) e
    WHERE report IS NULL
$$;

-- Orders come for so many ticks, saved up for "clump" ticks at a time, and workers go on for 60 more.
-- Each queue takes so many calls a tick. A step "review" is answered so many ticks after the first charge.
CREATE PROCEDURE run_ticks(definition text, orders int, calls jsonb, clump int DEFAULT 1, review int DEFAULT NULL,
                           ticks int DEFAULT 100, tick_length interval DEFAULT '4 seconds',
                           exchanges boolean DEFAULT false) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE ledger, seen;
    FOR tick IN 1..ticks + 60 LOOP
        WITH ended AS (DELETE FROM in_flight WHERE NOT exchanges RETURNING (sent).*)
        INSERT INTO ledger SELECT e.saga_id, e.action, tick
        FROM ended e, saga_advance(e.saga_id, e.command, 'succeeded', attempt => e.attempt) r;
        PERFORM pass_reviews(tick - review) WHERE review IS NOT NULL;
        PERFORM place(definition, orders * clump) WHERE tick <= ticks AND (tick - 1) % clump = 0;
        PERFORM saga_sweep(1000);
        IF exchanges THEN
            CALL exchange(calls, tick);
        ELSE
            INSERT INTO in_flight SELECT c FROM jsonb_each_text(calls), saga_claim(ARRAY[key], value::int) c;
        END IF;
        IF tick = ticks THEN
            INSERT INTO seen SELECT detail FROM saga_health WHERE check_name = 'overload' AND NOT ok;
        END IF;
        CALL elapse(tick_length);
        COMMIT;
    END LOOP;
    CALL elapse('1 hour');
END $$;

CREATE FUNCTION check_throughput(title text, orders_a_tick numeric) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT cmp_ok(count(*) FILTER (WHERE action = 'ship' AND tick BETWEEN 51 AND 100) / (50 * orders_a_tick), '>=', 0.8,
                  title || ': four fifths of capacity complete')
    FROM ledger
    UNION ALL
    SELECT cmp_ok(count(*) FILTER (WHERE action = 'refund')::numeric / count(*) FILTER (WHERE action = 'charge'), '<', 0.01,
                  title || ': under 1% of charges are refunded')
    FROM ledger
    UNION ALL
    SELECT is((SELECT count(*) FROM saga_instances WHERE NOT finished), 0::bigint, title || ': every order ends')
$$;
