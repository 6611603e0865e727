-- Run this with pg_prove as a superuser, in a database that has pgTAP and no other sagas.
BEGIN;
SELECT plan(5);
\ir deposit.sql
SELECT saga_restock('SOFA', 1);
SELECT saga_start('deposit_order', 'test/1', '{"items": [{"sku": "SOFA", "quantity": 1}], "amount": 900000}');

-- Plays the worker for one command, and says what it was and where it left the saga.
CREATE FUNCTION pg_temp.answer(queue text, outcome text) RETURNS text LANGUAGE sql AS $$
    SELECT c.action || ' ' || r.state
    FROM saga_claim(ARRAY[queue]) c, saga_advance(c.saga_id, c.command, outcome, attempt => c.attempt) r
$$;

SELECT is(pg_temp.answer('bank', 'pending'), 'open_account DEPOSIT_PENDING', 'the account is opened');

SET LOCAL saga.time_shift = '71 hours';
SELECT saga_sweep();
SELECT is(pg_temp.answer('bank', 'pending'), 'find_deposit DEPOSIT_PENDING', 'the buyer has three days');

SET LOCAL saga.time_shift = '73 hours';
SELECT saga_sweep();
SELECT is(pg_temp.answer('bank', 'succeeded'), 'close_or_refund CANCELLED', 'then the account is closed');
SELECT is(reason, 'deposit_timed_out', 'for want of money') FROM saga_instances WHERE saga_id = 'test/1';
SELECT is(available, 1::bigint, 'and the sofa is for sale again') FROM saga_stock WHERE sku = 'SOFA';

SELECT * FROM finish();
ROLLBACK;
