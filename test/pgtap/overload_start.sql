-- Orders must be charged or shed before any has reached the later queue, which may or may not be slow.
SET client_min_messages = warning;
SELECT * FROM no_plan();

\ir include/ticks.sql

-- A hold of 60 seconds, 8 orders a second, and a review between the charge and the later queue. No queue has a past.
CREATE PROCEDURE open_shop(name text, review int, timeout text, charges int, later_calls int, clump int DEFAULT 1,
                           seconds int DEFAULT 100) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM saga_define(name, jsonb_insert(
        jsonb_set(purchase(ARRAY[name || '_pay', name || '_later'], '5 seconds'), '{steps,0,ttl}', '"60 seconds"'),
        '{steps,2}', jsonb_build_object('name', 'review', 'wait', timeout)));
    CALL run_ticks(name, 8, jsonb_build_object(name || '_pay', charges, name || '_later', later_calls, 'ship', 999),
                   clump, review, seconds, '1 second');
END $$;

CREATE VIEW charged AS
SELECT min(tick) AS began, bool_or(action = 'ship') AS shipped, bool_or(action = 'refund') AS refunded
FROM ledger GROUP BY saga_id;

-- A shop that can serve all its orders loses none to caution.
CALL open_shop('snug', 40, '48 seconds', 9, 9);
SELECT is(count(*), 800::bigint, 'with little capacity to catch up with') FROM charged WHERE shipped;
CALL open_shop('full', 40, '48 seconds', 99, 8);
SELECT is(count(*), 800::bigint, 'with a later queue that is just fast enough') FROM charged WHERE shipped;
CALL open_shop('tight', 50, '57 seconds', 999, 999);
SELECT is(count(*), 800::bigint, 'with a review that takes most of the hold') FROM charged WHERE shipped;
CALL open_shop('sale', 30, '39 seconds', 40, 999, clump => 60, seconds => 60);
SELECT is(count(*), 480::bigint, 'with a burst that takes 12 of its 15 seconds to charge') FROM charged WHERE shipped;

-- Twice what the later queue takes
CALL open_shop('near', 30, '39 seconds', 999, 4);
SELECT check_throughput('a review of half the hold', 4);

-- Until the first order arrives, these two look like the shops above, so they are charged as those are.
CALL open_shop('far', 40, '48 seconds', 999, 4, seconds => 300);
SELECT cmp_ok(count(*), '<=', 72::bigint, 'a review of two thirds of the hold: few are refunded') FROM charged WHERE refunded;
SELECT cmp_ok(max(began), '<=', 45, 'and none that was charged once the queue had been measured') FROM charged WHERE refunded;
SELECT cmp_ok(count(*), '>=', 1200::bigint, 'and the queue is kept busy') FROM charged WHERE shipped;

CALL open_shop('rush', 30, '39 seconds', 999, 4, clump => 60, seconds => 300);
SELECT is(count(*), 28::bigint * 4, 'of a first burst, all ship that the queue can take in the 28 seconds left')
FROM charged WHERE shipped AND began < 60;
SELECT is(count(*), 0::bigint, 'no order of a later burst is refunded') FROM charged WHERE refunded AND began > 60;
SELECT cmp_ok(count(*), '>=', 4::bigint * 60, 'and some of each ship') FROM charged WHERE shipped AND began > 60;
SELECT is(count(*), 0::bigint, 'every order ends') FROM saga_instances WHERE NOT finished;

SELECT * FROM finish();
