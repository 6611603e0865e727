-- Workers that use saga_exchange shed as those do that claim, though some commands are leased as they are made.
SET client_min_messages = warning;
SELECT * FROM no_plan();

\ir include/ticks.sql

SELECT saga_define('three', purchase('{pay,pay,pay}')), saga_define('thrice', purchase('{pay,tax,tax,tax}')),
       saga_define('one', purchase('{pay}')),
       saga_define('waiting', jsonb_insert(purchase('{bank,bank,bank,bank}', '5 seconds'), '{steps,2}',
                                           '{"name": "review", "wait": "65 seconds"}'));

CALL run_ticks('one', 4, '{"pay": 4, "ship": 4}', exchanges => true);
SELECT is(count(*), 400::bigint, 'at capacity every order completes') FROM ledger WHERE action = 'ship';
CALL run_ticks('three', 4, '{"pay": 6, "ship": 99}', exchanges => true);
SELECT check_throughput('three calls', 2);
CALL run_ticks('thrice', 4, '{"pay": 32, "tax": 6, "ship": 99}', exchanges => true);
SELECT check_throughput('three calls to a slow second provider', 2);
CALL run_ticks('one', 8, '{"pay": 32, "ship": 4}', exchanges => true);
SELECT check_throughput('a slow carrier', 4);
CALL run_ticks('waiting', 4, '{"bank": 8, "ship": 99}', review => 10, exchanges => true);
SELECT check_throughput('a long wait between calls to one provider', 2);

-- Many busy queues. To judge one is to read its later queue's latest claims, once.
SELECT count(saga_define('tenant' || n, jsonb_build_object('deadline', '1 day', 'steps', jsonb_build_array(
           jsonb_build_object('name', 'a', 'queue', 'pay' || n, 'undo', 'refund'),
           jsonb_build_object('name', 'b', 'queue', 'ship' || n, 'undo', 'recall'))))),
       array_agg('pay' || n) AS queues
FROM generate_series(1, 300) n \gset
SELECT sum(place('tenant' || n, 3)) FROM generate_series(1, 300) n \gset
CREATE FUNCTION verdicts_of_claim(queues text[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint := pg_stat_get_xact_numscans('saga.queue_load_latest'::regclass);
BEGIN
    PERFORM saga_claim(queues, 1);
    RETURN pg_stat_get_xact_numscans('saga.queue_load_latest'::regclass) - before;
END $$;
SELECT is(verdicts_of_claim(:'queues'), 300::bigint, 'a first claim judges each of 300 queues');
CALL elapse('100 ms');
SELECT cmp_ok(verdicts_of_claim(:'queues'), '<', 150::bigint, 'the next does not judge them all again');
CALL elapse('2 hours');
SELECT is(verdicts_of_claim(:'queues'), 300::bigint, 'but no verdict outlasts a twentieth of the orders'' time');

SELECT * FROM finish();
