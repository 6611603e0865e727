-- More orders than the providers can take. Time goes in ticks of four seconds, and every call takes one tick.
SET client_min_messages = warning;
SELECT * FROM no_plan();

CREATE TABLE in_flight (sent saga_command);
CREATE TABLE ledger (saga_id text, action text, tick int);
CREATE TABLE seen (detail text);
SELECT saga_restock('SKU-A', 1000000);

-- The real time that a tick took is part of it, so a slow machine has no longer ticks.
CREATE TABLE clock AS SELECT clock_timestamp() AS reading;
CREATE PROCEDURE elapse(duration interval) LANGUAGE sql AS $$
    UPDATE clock SET reading = reading + duration
    RETURNING set_config('saga.time_shift', extract(epoch FROM reading - clock_timestamp()) || ' seconds', false)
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

CREATE FUNCTION place(definition text, count int) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(saga_start(definition, definition || '/' || gen_random_uuid(), '{"items": [{"sku": "SKU-A", "quantity": 1}]}'))
        FROM generate_series(1, count));

-- Orders come for 150 ticks, and workers go on for 60 more. Each queue takes so many calls a tick.
CREATE PROCEDURE run_ticks(definition text, orders int, calls jsonb) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE ledger, seen;
    FOR tick IN 1..210 LOOP
        WITH ended AS (DELETE FROM in_flight RETURNING (sent).*)
        INSERT INTO ledger SELECT e.saga_id, e.action, tick
        FROM ended e, saga_advance(e.saga_id, e.command, 'succeeded', attempt => e.attempt) r;
        PERFORM place(definition, orders) WHERE tick <= 150;
        PERFORM saga_sweep(1000);
        INSERT INTO in_flight SELECT c FROM jsonb_each_text(calls), saga_claim(ARRAY[key], value::int) c;
        IF tick = 150 THEN
            INSERT INTO seen SELECT detail FROM saga_health WHERE check_name = 'overload' AND NOT ok;
        END IF;
        CALL elapse('4 seconds');
        COMMIT;
    END LOOP;
    CALL elapse('1 hour');
END $$;

CREATE FUNCTION check_throughput(title text, orders_a_tick numeric) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT cmp_ok(count(*) FILTER (WHERE action = 'ship' AND tick BETWEEN 51 AND 150) / (100 * orders_a_tick), '>=', 0.8,
                  title || ': four fifths of capacity complete')
    FROM ledger
    UNION ALL
    SELECT cmp_ok(count(*) FILTER (WHERE action = 'refund')::numeric / count(*) FILTER (WHERE action = 'charge'), '<', 0.01,
                  title || ': under 1% of charges are refunded')
    FROM ledger
    UNION ALL
    SELECT is((SELECT count(*) FROM saga_instances WHERE NOT finished), 0::bigint, title || ': every order ends')
$$;

SELECT saga_define('one', purchase('{pay}')), saga_define('three', purchase('{pay,pay,pay}')),
       saga_define('twelve', purchase(array_fill('pay'::text, '{12}'))), saga_define('apart', purchase('{pay,tax}'));

CALL run_ticks('one', 4, '{"pay": 4, "ship": 99}');
SELECT is(count(*) FILTER (WHERE action = 'ship'), 600::bigint, 'at capacity every order completes') FROM ledger;
SELECT is_empty('TABLE seen', 'and saga_health is content');

CALL run_ticks('one', 8, '{"pay": 4, "ship": 99}');
SELECT check_throughput('one call', 4);
SELECT matches((TABLE seen), '^Queue "pay" sheds orders: \d+ ran out of time', 'saga_health names the queue');
SELECT ok(ok, 'until it is over') FROM saga_health WHERE check_name = 'overload';

CALL run_ticks('three', 4, '{"pay": 6, "ship": 99}');
SELECT check_throughput('three calls', 2);
CALL run_ticks('twelve', 2, '{"pay": 12, "ship": 99}');
SELECT check_throughput('twelve calls', 1);
CALL run_ticks('apart', 8, '{"pay": 32, "tax": 4, "ship": 99}');
SELECT check_throughput('a slow second provider', 4);
SELECT matches((TABLE seen), 'Queue "tax" is behind', 'saga_health names the slow one');
SELECT saga_define('thrice', purchase('{pay,tax,tax,tax}'));
CALL run_ticks('thrice', 4, '{"pay": 32, "tax": 6, "ship": 99}');
SELECT check_throughput('three calls to a slow second provider', 2);
CALL run_ticks('one', 8, '{"pay": 32, "ship": 4}');
SELECT check_throughput('a slow carrier', 4);
CALL run_ticks('one', 20, '{"pay": 32, "ship": 4}');
SELECT check_throughput('five times what the carrier takes', 4);

-- With short timeouts, the orders that were held back may still begin when the overload ends.
SELECT saga_define('checked', purchase('{check,pay,pay,pay}', '5 seconds')),
       saga_define('checked_apart', purchase('{check,check,pay,tax,tax}', '5 seconds')),
       saga_define('brisk', purchase('{pay,tax,tax,tax}', '5 seconds'));
CALL run_ticks('checked', 4, '{"check": 99, "pay": 6, "ship": 99}');
SELECT check_throughput('a check before three calls', 2);
SELECT cmp_ok(count(*) FILTER (WHERE reason = 'payment_succeeded_but_hold_lost'), '<', 6::bigint,
              'under 1% of the orders are shed after their check')
FROM saga_instances WHERE definition = 'checked';
CALL run_ticks('checked_apart', 4, '{"check": 99, "pay": 99, "tax": 4, "ship": 99}');
SELECT check_throughput('two checks and a slow last provider', 2);
CALL run_ticks('brisk', 4, '{"pay": 99, "tax": 6, "ship": 99}');
SELECT check_throughput('short timeouts', 2);

SELECT saga_define('chain', purchase('{pay,first,second,third}', '5 seconds')),
       saga_define('far', purchase(array_fill('pay'::text, '{7}') || '{last}')),
       saga_define('resting', jsonb_insert(purchase('{pay,slow}', '5 seconds'), '{steps,3}', '{"name": "rest", "sleep": "60 seconds"}'));
CALL run_ticks('chain', 8, '{"pay": 99, "first": 6, "second": 5, "third": 4, "ship": 99}');
SELECT check_throughput('ever slower providers', 4);
CALL run_ticks('far', 2, '{"pay": 99, "last": 1, "ship": 99}');
SELECT check_throughput('a slow eighth call', 1);
CALL run_ticks('resting', 4, '{"pay": 99, "slow": 2, "ship": 99}');
SELECT check_throughput('a long sleep after the slow provider', 2);

-- A queue that was behind and has caught up is still known to be slow.
SELECT saga_define('bursting', purchase('{pay,vat}', '5 seconds'));
SELECT place('bursting', 20);
CREATE PROCEDURE work_off() LANGUAGE plpgsql AS $$
BEGIN
    FOR tick IN 1..7 LOOP
        PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim('{pay,ship}', 99);
        CALL elapse('4 seconds');
        PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim('{vat}', 4);
    END LOOP;
END $$;
CALL work_off();
SELECT place('bursting', 200);
SELECT ok(count(*) BETWEEN 20 AND 50, 'of a burst, only those are charged that it takes in half their time: ' || count(*))
FROM saga_claim('{pay}', 200);
SELECT count(saga_cancel(saga_id)) FROM saga_instances WHERE NOT finished;
CALL elapse('1 hour');

-- The order of claims
SELECT saga_define('plain', '{"steps": [{"name": "a", "queue": "q", "undo": "take_back", "lookup": "find"},
                                        {"name": "b", "queue": "q", "pivot": true}]}');
SELECT FROM unnest('{new1,new2,begun,undone,doubted}'::text[]) id, saga_start('plain', id);
SELECT saga_advance('begun', 'a', 'succeeded'), saga_advance('undone', 'a', 'succeeded'), saga_cancel('undone'),
       saga_advance('doubted', 'a', 'unknown');
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{q}', 4)), '{begun,undone,doubted,new1}',
          'later steps, undos and lookups go before new sagas, which go oldest first');

-- A wait between the charge and the confirm needs time too.
SELECT saga_define('reviewed', jsonb_insert(purchase('{card}'), '{steps,2}', '{"name": "review", "wait": "80 seconds"}'));
SELECT place('reviewed', 2);
CALL elapse('25 seconds');
SELECT is(count(*), 1::bigint, 'a charge goes out while the wait has its share of the hold') FROM saga_claim('{card}', 1);
CALL elapse('15 seconds');
SELECT is(count(*), 0::bigint, 'and not after') FROM saga_claim('{card}', 1);

SELECT saga_define('screened', jsonb_insert(purchase('{check,debit}', '5 seconds'), '{steps,3}', '{"name": "review", "wait": "60 seconds"}')),
       saga_define('harmless', purchase('{check}'));
SELECT place('screened', 1), place('harmless', 1);
CALL elapse('80 seconds');
SELECT is(ARRAY(SELECT split_part(saga_id, '/', 1) FROM saga_claim('{check}', 9)), '{harmless}',
          'nor does a check go out that leaves no time for the charge after it');

-- A carrier that is served once a night is not an overloaded one.
SELECT saga_define('nightly', '{"deadline": "30 hours", "steps": [{"name": "a", "queue": "day", "undo": "refund"},
                                                                  {"name": "b", "queue": "night", "pivot": true}]}');
SELECT place('nightly', 300), saga_sweep();
SELECT count(saga_advance(saga_id, command, 'succeeded', attempt => attempt)) FROM saga_claim('{day}', 300);
CALL elapse('23 hours');
SELECT place('nightly', 5);
SELECT is(count(*), 5::bigint, 'payments go on while it rests') FROM saga_claim('{day}', 10);
SELECT count(*) FROM saga_claim('{night}', 10);
CALL elapse('5 seconds');
SELECT count(*) FROM saga_claim('{night}', 10);
SELECT place('nightly', 5);
SELECT is(count(*), 5::bigint, 'and while it works its backlog off') FROM saga_claim('{day}', 10);

SELECT * FROM finish();
