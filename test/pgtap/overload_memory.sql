-- A pace that has cost refunds is remembered until the queue shows that it has become faster.
SET client_min_messages = warning;
SELECT * FROM no_plan();

\ir include/ticks.sql

-- A hold of 60 seconds, and a review between the charge and the later queue.
CREATE FUNCTION shop(name text, timeout text DEFAULT '39 seconds') RETURNS int LANGUAGE sql
RETURN saga_define(name, jsonb_insert(
    jsonb_set(purchase(ARRAY[name || '_pay', name], '5 seconds'), '{steps,0,ttl}', '"60 seconds"'),
    '{steps,2}', jsonb_build_object('name', 'review', 'wait', timeout)));

-- 240 orders at once, of which a queue that takes 2 a second can serve 56. An hour passes afterwards.
CREATE PROCEDURE sale(name text, later_calls int) LANGUAGE plpgsql AS $$
BEGIN
    CALL run_ticks(name, 24, jsonb_build_object(name || '_pay', 999, name, later_calls, 'ship', 999),
                   clump => 10, review => 30, ticks => 10, tick_length => '1 second');
END $$;

CREATE VIEW outcome AS
SELECT count(*) FILTER (WHERE shipped) AS shipped, count(*) FILTER (WHERE charged AND NOT shipped) AS refunded
FROM (SELECT bool_or(action = 'ship') AS shipped, bool_or(action = 'charge') AS charged FROM ledger GROUP BY saga_id) o;

SELECT shop('daily');
CALL sale('daily', 2);
SELECT cmp_ok(refunded, '>', 150::bigint, 'most of a first burst is refunded') FROM outcome;
CALL sale('daily', 2);
SELECT ok(refunded = 0 AND shipped >= 20, 'none of the next, an hour later: ' || outcome::text) FROM outcome;
CALL elapse('30 days');
CALL sale('daily', 2);
SELECT is(refunded, 0::bigint, 'nor a month later') FROM outcome;
CALL elapse('30 days');
CALL sale('daily', 2);
SELECT is(refunded, 0::bigint, 'nor a month after that, since each burst confirms the pace') FROM outcome;

CALL sale('daily', 4);
SELECT shipped AS before FROM outcome \gset
CALL sale('daily', 4);
SELECT ok(refunded = 0 AND shipped >= 1.8 * :before, 'a queue that is twice as fast, but still too slow, is sent twice as many: '
                                                     || outcome::text) FROM outcome;
CALL sale('daily', 10);
SELECT is(refunded, 0::bigint, 'one that has become fast enough loses orders only before their charge') FROM outcome;
CALL sale('daily', 10);
SELECT is(shipped, 240::bigint, 'and only from one burst') FROM outcome;

CALL sale('daily', 2);
CALL sale('daily', 0);
CALL sale('daily', 2);
SELECT is(refunded, 0::bigint, 'an outage does not erase the lesson') FROM outcome;
CALL sale('daily', 999);
SELECT ok(refunded = 0 AND shipped < 240, 'a queue that never falls behind is at first sent few') FROM outcome;
CALL sale('daily', 999);
SELECT is(shipped, 240::bigint, 'and then all') FROM outcome;

CALL sale('daily', 2);
SELECT is(count(*), 1::bigint, 'the lesson is one row') FROM saga.slow_queue;
SELECT is(saga_resume('daily'), false, 'saga_resume finds no pause');
CALL sale('daily', 10);
SELECT is(shipped, 240::bigint, 'but says that capacity was added, so no order is lost') FROM outcome;

CALL sale('daily', 2);
CALL elapse('36 days');
SELECT saga_sweep();
SELECT is_empty('TABLE saga.slow_queue', 'a pace that nothing confirms is forgotten after five weeks');

-- A shop that takes 10 a second has trouble from the 33rd second on, with 240 orders charged.
CREATE PROCEDURE troubled_sale(name text, trouble text, until int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM shop(name);
    PERFORM place(name, 240);
    PERFORM saga_advance(saga_id, 'call1', 'succeeded') FROM saga_instances WHERE definition = name;
    CALL elapse('30 seconds');
    PERFORM saga_advance(saga_id, 'review', 'succeeded') FROM saga_instances WHERE definition = name;
    FOR second IN 30..70 LOOP
        PERFORM saga_pause(name) WHERE trouble = 'pause' AND second = 33;
        PERFORM saga_resume(name) WHERE trouble = 'pause' AND second = until;
        IF trouble = 'pause' OR second NOT BETWEEN 33 AND until THEN
            PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim(ARRAY[name], 10);
        ELSIF trouble = 'errors' THEN
            PERFORM saga_advance(saga_id, command, 'retry', attempt => attempt) FROM saga_claim(ARRAY[name], 2);
        ELSIF trouble = 'silence' THEN
            PERFORM saga_claim(ARRAY[name], 2);
        END IF;
        PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim(ARRAY[name || '_pay', 'ship'], 999);
        PERFORM saga_sweep(1000);
        CALL elapse('1 second');
        COMMIT;
    END LOOP;
    INSERT INTO troubles SELECT name, sum(lapsed) FROM saga.queue_load WHERE queue = name;
    CALL elapse('1 hour');
    CALL sale(name, 10);
    UPDATE troubles t SET shipped_next = (SELECT shipped FROM outcome) WHERE t.shop = name;
END $$;
CREATE TABLE troubles (shop text, lost bigint, shipped_next bigint);
CALL troubled_sale('paused', 'pause', 55);
CALL troubled_sale('unworked', 'no workers', 55);
CALL troubled_sale('refusing', 'errors', 60);
CALL troubled_sale('silent', 'silence', 60);
SELECT ok(lost > 100 AND shipped_next = 240, 'an outage costs refunds, but no order of the next burst: ' || t::text) FROM troubles t;

-- The later queue answers "retry" to so many orders, until they run out of time.
CREATE TABLE refused (saga_id text PRIMARY KEY);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO refused SELECT (NEW.sent).saga_id WHERE (SELECT count(*) FROM refused) < TG_ARGV[0]::int
    ON CONFLICT DO NOTHING;
    PERFORM saga_advance(saga_id, (NEW.sent).command, 'retry', attempt => (NEW.sent).attempt)
    FROM refused WHERE saga_id = (NEW.sent).saga_id;
    RETURN CASE WHEN NOT FOUND THEN NEW END;
END $$;
SELECT shop('flaky');
CALL sale('flaky', 2);
CREATE TRIGGER refuse BEFORE INSERT ON in_flight FOR EACH ROW
WHEN ((NEW.sent).queue = 'flaky' AND (NEW.sent).action = 'charge') EXECUTE FUNCTION refuse(999);
CALL sale('flaky', 999);
SELECT isnt_empty($$SELECT FROM saga.slow_queue WHERE queue = 'flaky'$$, 'a queue that fails every call at once has not kept up');
TRUNCATE refused;
CREATE OR REPLACE TRIGGER refuse BEFORE INSERT ON in_flight FOR EACH ROW
WHEN ((NEW.sent).queue = 'flaky' AND (NEW.sent).action = 'charge') EXECUTE FUNCTION refuse(1);
CALL sale('flaky', 999);
CALL sale('flaky', 999);
SELECT is(shipped, 240::bigint, 'one that fails a single order has') FROM outcome;
DROP TRIGGER refuse ON in_flight;

-- The slow queue is called only under a condition, which then stops being true.
CREATE TABLE promotion AS SELECT true AS is_on;
CREATE OR REPLACE FUNCTION place(definition text, count int) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(saga_start(definition, definition || '/' || nextval('order_number'),
                                jsonb_build_object('items', '[{"sku": "SKU-A", "quantity": 1}]'::jsonb, 'gift', is_on)))
        FROM generate_series(1, count), promotion);
SELECT saga_define('gifts', jsonb_insert(
    jsonb_set(jsonb_set(purchase('{gifts_pay, gifts}', '5 seconds'), '{steps,0,ttl}', '"60 seconds"'),
              '{steps,2,when}', '"$.input.gift == true"'),
    '{steps,2}', '{"name": "review", "wait": "39 seconds"}'));
CALL sale('gifts', 2);
CALL sale('gifts', 2);
SELECT is(refunded, 0::bigint, 'the pace of a conditional queue is remembered') FROM outcome;
UPDATE promotion SET is_on = false;
CALL sale('gifts', 2);
CALL sale('gifts', 2);
SELECT is(shipped, 240::bigint, 'until a burst does not need it') FROM outcome;

-- With a hold of ten minutes, orders wait long before the first is shed.
SELECT saga_define('patient', jsonb_set(jsonb_set(purchase('{patient_pay, patient}', '5 seconds'),
                                                  '{steps,0,ttl}', '"10 minutes"'), '{deadline}', '"1 hour"'));
INSERT INTO saga.slow_queue VALUES ('patient', 0.1, 10, '5 minutes', saga.now());
CREATE VIEW overload AS SELECT ok, detail FROM saga_health WHERE check_name = 'overload';
SELECT ok(ok, 'a remembered pace alone is no problem') FROM overload;
SELECT place('patient', 100);
SELECT count(saga_advance(saga_id, command, 'succeeded', attempt => attempt)) FROM saga_claim('{patient_pay}', 999);
CALL elapse('61 seconds');
SELECT count(*) FROM saga_claim('{patient_pay}', 999);
SELECT matches(detail, $$"patient" are held to that queue's remembered pace, 0.10 calls a second.*saga_resume\('patient'\)$$,
               'saga_health names one that delays orders, and the cure') FROM overload;
CALL elapse('9 minutes');
SELECT matches(detail, $$"patient_pay" sheds orders.*saga_resume\('patient'\)$$, 'and one that sheds them') FROM overload;
SELECT count(saga_cancel(saga_id)) FROM saga_instances WHERE definition = 'patient';
CALL run_ticks('patient', 0, '{"patient_pay": 999}', ticks => 0);

-- Capacity is added just after the loss, before the sweep has learned from it.
SELECT shop('prompt'), place('prompt', 240);
SELECT count(saga_advance(saga_id, 'call1', 'succeeded')) FROM saga_instances WHERE definition = 'prompt';
CALL elapse('30 seconds');
SELECT count(saga_advance(saga_id, 'review', 'succeeded')) FROM saga_instances WHERE definition = 'prompt';
DO $$
BEGIN
    FOR second IN 30..60 LOOP
        PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim('{prompt}', 2);
        CALL elapse('1 second');
    END LOOP;
END $$;
SELECT saga_resume('prompt');
CALL run_ticks('prompt', 0, '{"prompt_pay": 999, "ship": 999}', ticks => 0);
CALL sale('prompt', 10);
SELECT is(shipped, 240::bigint, 'what came before saga_resume is not learned after it') FROM outcome;

-- Steady orders at twice the pace, with a review of two thirds of the hold
SELECT shop('steady', '48 seconds');
CALL run_ticks('steady', 8, '{"steady_pay": 999, "steady": 4, "ship": 999}', review => 40, tick_length => '1 second');
SELECT cmp_ok(refunded, '>', 50::bigint, 'a cold start has refunds') FROM outcome;
CALL run_ticks('steady', 8, '{"steady_pay": 999, "steady": 4, "ship": 999}', review => 40, tick_length => '1 second');
SELECT check_throughput('the second time', 4);
CALL run_ticks('steady', 8, '{"steady_pay": 999, "steady": 99, "ship": 999}', review => 40, tick_length => '1 second');
SELECT is(count(*), 8::bigint * 40, 'with capacity added, steady orders are all served after one hold''s time')
FROM ledger WHERE action = 'ship' AND split_part(saga_id, '/', 2)::int > currval('order_number') - 8 * 40;

-- With reviews of 10 to 37 seconds, the few that are admitted arrive so thinly that the queue is hardly ever behind.
CREATE OR REPLACE FUNCTION pass_reviews(charged int) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(saga_advance(saga_id, 'review', 'succeeded'))
        FROM (SELECT saga_id FROM ledger GROUP BY saga_id
              HAVING min(tick) = charged + 20 - split_part(saga_id, '/', 2)::int % 28) due);
SELECT shop('varied'), setval('order_number', 28000);
CREATE TABLE sales (number int, shipped bigint, refunded bigint);
CREATE PROCEDURE sell(times int, later_calls int) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE sales;
    FOR number IN 1..times LOOP
        CALL sale('varied', later_calls);
        INSERT INTO sales SELECT number, * FROM outcome;
    END LOOP;
END $$;
CALL sell(12, 2);
SELECT is(sum(refunded), 0::numeric, 'a queue that cost refunds again after keeping up costs no more') FROM sales WHERE number > 3;
SELECT cmp_ok(min(shipped), '>', 60::bigint, 'and is sent most of the 95 that it can serve') FROM sales WHERE number > 8;
CALL sell(5, 999);
SELECT is(shipped, 240::bigint, 'once it is fast, it is sent all within five bursts') FROM outcome;

-- The slow workers give way to one that comes every 4 seconds and takes all that there is.
SELECT saga_resume('varied');
CALL sale('varied', 2);
CREATE OR REPLACE PROCEDURE exchange(calls jsonb, tick int) LANGUAGE sql AS $$
    WITH ended AS (DELETE FROM in_flight RETURNING (sent).*)
    INSERT INTO ledger SELECT e.saga_id, e.action, tick
    FROM ended e, saga_advance(e.saga_id, e.command, 'succeeded', attempt => e.attempt);
    INSERT INTO in_flight SELECT c FROM (SELECT * FROM jsonb_each_text(calls) WHERE key <> 'varied' OR tick % 4 = 0 OFFSET 0) q,
                                        saga_claim(ARRAY[key], value::int) c
$$;
CREATE PROCEDURE polled_sale() LANGUAGE plpgsql AS $$
BEGIN
    CALL run_ticks('varied', 24, '{"varied_pay": 999, "varied": 999, "ship": 999}',
                   clump => 10, review => 30, ticks => 10, tick_length => '1 second', exchanges => true);
END $$;
CALL polled_sale();
CALL polled_sale();
SELECT is(shipped, 240::bigint, 'a worker that polls with room to spare does not confirm the pace') FROM outcome;

SELECT * FROM finish();
