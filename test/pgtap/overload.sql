-- More orders than the providers can take.
SET client_min_messages = warning;
SELECT * FROM no_plan();

\ir include/ticks.sql

SELECT saga_define('one', purchase('{pay}')), saga_define('three', purchase('{pay,pay,pay}')),
       saga_define('twelve', purchase(array_fill('pay'::text, '{12}'))), saga_define('apart', purchase('{pay,tax}'));

CALL run_ticks('one', 4, '{"pay": 4, "ship": 99}');
SELECT is(count(*) FILTER (WHERE action = 'ship'), 400::bigint, 'at capacity every order completes') FROM ledger;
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
SELECT cmp_ok(count(*) FILTER (WHERE reason = 'payment_succeeded_but_hold_lost'), '<', 4::bigint,
              'under 1% of the orders are shed after their check')
FROM saga_instances WHERE definition = 'checked';
CALL run_ticks('checked_apart', 4, '{"check": 99, "pay": 99, "tax": 4, "ship": 99}');
SELECT check_throughput('two checks and a slow last provider', 2);
CALL run_ticks('brisk', 4, '{"pay": 99, "tax": 6, "ship": 99}');
SELECT check_throughput('short timeouts', 2);

SELECT saga_define('chain', purchase('{pay,first,second,third}', '5 seconds')),
       saga_define('far', purchase(array_fill('pay'::text, '{11}') || '{last}')),
       saga_define('resting', jsonb_insert(purchase('{pay,slow}', '5 seconds'), '{steps,3}', '{"name": "rest", "sleep": "60 seconds"}'));
CALL run_ticks('chain', 8, '{"pay": 99, "first": 6, "second": 5, "third": 4, "ship": 99}');
SELECT check_throughput('ever slower providers', 4);
CALL run_ticks('far', 2, '{"pay": 99, "last": 1, "ship": 99}');
SELECT check_throughput('a slow twelfth call', 1);
CALL run_ticks('resting', 4, '{"pay": 99, "slow": 2, "ship": 99}');
SELECT check_throughput('a long sleep after the slow provider', 2);

-- The first clump comes before any pace is known.
SELECT saga_define('clumped', purchase('{pay,duty}', '5 seconds'));
CALL run_ticks('clumped', 4, '{"pay": 999, "duty": 2, "ship": 99}', clump => 25);
SELECT check_throughput('orders in clumps', 2);

CREATE FUNCTION with_review(definition jsonb) RETURNS jsonb LANGUAGE sql
RETURN jsonb_insert(definition, '{steps,2}', '{"name": "review", "wait": "65 seconds"}');
SELECT saga_define('waiting', with_review(purchase('{pay,customs}', '5 seconds'))),
       saga_define('waiting_again', with_review(purchase('{bank,bank,bank,bank}', '5 seconds'))),
       saga_define('waiting_well', with_review(purchase('{pay,quick}', '5 seconds')));
CALL run_ticks('waiting', 4, '{"pay": 99, "customs": 2, "ship": 99}', review => 10);
SELECT check_throughput('a long wait before the slow provider', 2);
CALL run_ticks('waiting_again', 4, '{"bank": 8, "ship": 99}', review => 10);
SELECT check_throughput('a long wait between calls to one provider', 2);
SELECT is_empty('TABLE saga.between_calls', 'no saga is still counted as on its way');
CALL run_ticks('waiting_well', 3, '{"pay": 999, "quick": 999, "ship": 999}', clump => 50, review => 10);
SELECT is(count(*) FILTER (WHERE action = 'ship'), 300::bigint, 'no order is shed for a queue that is only unmeasured') FROM ledger;

-- Slow start
CREATE FUNCTION serve(queue text) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(saga_advance(saga_id, command, 'succeeded', attempt => attempt)) FROM saga_claim(ARRAY[queue], 999));
CREATE FUNCTION unshipped(queues text[]) RETURNS jsonb LANGUAGE sql RETURN purchase(queues, '5 seconds') #- '{steps,-1}';
SELECT saga_define('fresh', unshipped('{debut,untried}')), saga_define('unworked', unshipped('{early,absent}')),
       saga_define('rare', jsonb_set(unshipped('{common,seldom}'), '{steps,2,when}', '"exists($.input.gift)"'));
SELECT place('fresh', 200);
SELECT ok(n BETWEEN 32 AND 33, 'an unmeasured queue is trusted with 32 sagas: ' || n) FROM serve('debut') n;
CALL elapse('1 second');
SELECT serve('untried');
CALL elapse('1 second');
SELECT ok(n BETWEEN 64 AND 66, 'and with twice as many once it has taken those: ' || n) FROM serve('debut') n;
SELECT place('unworked', 80);
SELECT serve('early') AS charged \gset
CALL elapse('6 seconds');
SELECT is(:charged + serve('early'), 80::bigint, 'a queue that nobody works soon holds nothing back');
SELECT saga_define('distant', with_review(unshipped('{outset,remote}')));
SELECT place('distant', 80);
SELECT is(serve('outset') + serve('outset'), 80::bigint, 'one behind a long wait is first sent enough to be measured by');
CALL elapse('22 seconds');
SELECT place('distant', 10);
SELECT is(serve('outset'), 0::bigint, 'then it holds orders back');
CALL elapse('20 seconds');
SELECT is(serve('outset'), 10::bigint, 'and lets them go before their time is up');
SELECT place('rare', 80);
SELECT is(serve('common'), 80::bigint, 'nor does an unmeasured one that is called on a condition');
SELECT count(saga_cancel(saga_id)) FROM saga_instances WHERE NOT finished;
CALL elapse('1 hour');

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
SELECT saga_advance('begun', 'a', 'succeeded');
CALL elapse('1 ms');
SELECT saga_advance('undone', 'a', 'succeeded'), saga_cancel('undone');
CALL elapse('1 ms');
SELECT saga_advance('doubted', 'a', 'unknown');
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{q}', 4)), '{begun,undone,doubted,new1}',
          'later steps, undos and lookups go before new sagas, which go oldest first');

SELECT saga_define('tardy', purchase('{till,stamp}'));
CREATE PROCEDURE begin_tardy(id text) LANGUAGE sql AS $$
    SELECT saga_start('tardy', id, '{"items": [{"sku": "SKU-A", "quantity": 1}]}'), saga_advance(id, 'call1', 'succeeded')
$$;
CALL begin_tardy('late');
CALL elapse('30 seconds');
CALL begin_tardy('timely1');
CALL begin_tardy('timely2');
CALL elapse('65 seconds');
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{stamp}', 1)), '{timely1}', 'a call with hardly any time left goes after the others');
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{stamp}', 9)), '{late,timely2}', 'but it goes if there is room');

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
