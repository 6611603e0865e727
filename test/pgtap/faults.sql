-- Faults that are known from other systems.
\ir include/harness.sql
SELECT plan(96);

SELECT scenario('a refund is pending for days');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_reports('payment.undo#1', 'pending', 'applied COMPENSATING cancelled');
DO $$
DECLARE
    name text;
BEGIN
    FOR tick IN 1..3 * 24 * 6 LOOP
        PERFORM time_passes('10 minutes');
        FOR name IN SELECT claim_all() LOOP
            PERFORM saga_advance('o1', 'payment.undo', 'pending', attempt => (sent(name)).attempt);
        END LOOP;
    END LOOP;
END $$;
SELECT state_is('COMPENSATING cancelled');
SELECT cases_are('');
SELECT expect(count(*) FILTER (WHERE (sent).mode = 'execute'), 1, 'no second refund')
FROM delivery WHERE (sent).undo;
SELECT expect_true(count(*) BETWEEN 55 AND 150, 'about one poll an hour') FROM delivery WHERE (sent).mode = 'lookup';
SELECT provider_receives('payment.undo#1');
SELECT notifies('payment.undo', 'succeeded', 'applied CANCELLED cancelled');
SELECT ledger_is('payment payment.undo');

SELECT scenario('the webhook of a payment comes after the unit was sold again');
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT time_passes('3 minutes');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment#2?', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT starts('applied INVENTORY_HELD', 'o2');
SELECT provider_receives('payment#1');
SELECT notifies('payment', 'succeeded', 'applied COMPENSATING cancelled', event_id => 'e1');
SELECT claims('o2/payment#1 payment.undo#2');
SELECT answers('payment.undo#2', 'applied CANCELLED cancelled');
SELECT ledger_is('payment payment.undo');
SELECT stock_is('0/1/0');
SELECT expect(status, 'held', 'the new hold is untouched') FROM saga_holds WHERE saga_id = 'o2';

SELECT scenario('a refund bounces after the end');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT provider_reverses('payment.undo#1');
SELECT notifies('payment.undo', 'reversed', 'conflict NEEDS_REVIEW%');
SELECT cases_are('conflict:payment.undo');
SELECT time_passes('40 days');
SELECT claims('');
SELECT resolves('payment.undo', 'retry', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#2', 'applied CANCELLED cancelled');
SELECT ledger_is('payment payment.undo(reversed) payment.undo');
SELECT stock_is('1/0/0');

SELECT scenario('the webhook of a refund beats its response');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('payment.undo#1');
SELECT provider_receives('payment.undo#1');
SELECT notifies('payment.undo', 'succeeded', 'applied CANCELLED cancelled', event_id => 'e1');
SELECT answers('payment.undo#1', 'duplicate CANCELLED cancelled');
SELECT expect(count(*), 1, 'one refund on record')
FROM saga_history WHERE command = 'payment.undo' AND event = 'succeeded';
SELECT ledger_is('payment payment.undo');

SELECT scenario('a worker whose lease ran out reports failure after another succeeded',
                changed('payment', '{"lookup": null}'));
SELECT reaches('payment');
SELECT claims('payment#1');
SELECT time_passes('3 minutes');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('payment#2', 'applied PAYMENT_AUTHORIZED');
SELECT reports('payment#1', outcome, 'stale PAYMENT_AUTHORIZED')
FROM unnest('{rejected,retry,unknown,pending}'::text[]) outcome;
SELECT claims('shipping#1');
SELECT ledger_is('payment');

SELECT scenario('a shipped order is cancelled, and a release comes twice');
SELECT reaches('receipt');
SELECT cancels('too_late SHIPPING_CREATED');
SELECT claims_and_answers('receipt#1', 'applied COMPLETED');
SELECT cancels('too_late COMPLETED');
SELECT refuses(format('SELECT saga_hold_release(%L)', hold_id), 'SG009', 'a release of the hold')
FROM saga_holds, generate_series(1, 2);
SELECT stock_is('0/0/1');
SELECT ledger_is('payment shipping receipt');

SELECT scenario('version 2 is defined while version 1 runs', steps(booking('flight'), booking('hotel')));
SELECT starts('applied ACCEPTED');
SELECT saga_define('flow', steps(booking('flight'), booking('car'))) AS latest \gset
SELECT starts('applied ACCEPTED', 'o2');
SELECT starts('duplicate ACCEPTED');
SELECT expect(ARRAY(SELECT definition_version FROM saga_instances ORDER BY saga_id),
              ARRAY[:latest - 1, :latest], 'each has its version');
SELECT claims('flight#1 o2/flight#1');
SELECT answers(name, 'applied ACCEPTED') FROM unnest('{flight#1,o2/flight#1}'::text[]) name;
SELECT claims('hotel#1 o2/car#1');
SELECT refuses($$SELECT saga_advance('o1', 'car', 'succeeded')$$, 'SG003', 'version 1 has no car');

-- A trigger of the test's own stands for whatever makes one saga's rows unwritable.
CREATE FUNCTION refuse_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'jammed'; END $$;
SELECT scenario('one saga makes the sweep fail');
SELECT restock('SKU-A', 2);
SELECT starts('applied INVENTORY_HELD', id) FROM unnest('{o0,o1,o2}'::text[]) id;
CREATE TRIGGER refuse_write BEFORE INSERT ON saga.history FOR EACH ROW
WHEN (new.saga_id = 'o1' AND new.status = 'CANCELLED') EXECUTE FUNCTION refuse_write();
SET client_min_messages = error;
SELECT time_passes('11 hours');
SELECT state_is('CANCELLED hold_lost', id) FROM unnest('{o0,o2}'::text[]) id;
SELECT state_is('NEEDS_REVIEW%');
SELECT cases_are('error:*');
SELECT expect(saga_sweep(), 0, 'the sweep does not come back to it');
SELECT claims('');
DROP TRIGGER refuse_write ON saga.history;
SELECT resolves('*', 'retry', 'applied %');
SELECT time_passes('0');
SELECT state_is('CANCELLED hold_lost');
SELECT stock_is('3/0/0');

SELECT scenario('nobody sweeps, and the hold has expired');
SELECT reaches('payment');
SELECT time_passes_unswept('9 hours 57 minutes');
SELECT claims('payment#1');
SELECT time_passes_unswept('4 minutes');
SELECT answers('payment#1', 'applied COMPENSATING payment_succeeded_but_hold_lost');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_succeeded_but_hold_lost');
SELECT stock_is('1/0/0');

SELECT scenario('a provider is down for hours with orders queued', changed('inventory', '{"ttl": "1 hour"}'));
SELECT restock('SKU-A', 499);
SELECT expect(count(*), 500, 'orders') FROM saga_start_many((
    SELECT jsonb_agg(jsonb_build_object('definition', 'flow', 'saga_id', 'o' || n, 'input', order_input()))
    FROM generate_series(1, 500) n)) WHERE disposition = 'applied';
SELECT time_passes_unswept('2 hours');
SELECT claims('');
SELECT time_passes('0');
SELECT expect(count(*), 500, 'all are cancelled') FROM saga_instances WHERE status = 'CANCELLED' AND reason = 'hold_lost';
SELECT stock_is('500/0/0');

SELECT end_scenarios();
