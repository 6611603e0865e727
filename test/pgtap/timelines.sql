-- The manual's timelines, played with their own times. The real clock adds to those, so a "not yet" leaves it room.
SELECT plan(32);

CREATE FUNCTION after(seconds int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('saga.time_shift', (current_setting('test.seconds')::int + seconds) || ' seconds', false);
    PERFORM set_config('test.seconds', (current_setting('test.seconds')::int + seconds)::text, false);
    PERFORM saga_sweep();
END $$;
SET test.seconds = 0;

-- Claims a command, and reports the outcome if there is one. Says its action, its key as a letter, and the state.
CREATE TABLE keys (key text PRIMARY KEY, saga_id text NOT NULL, letter text NOT NULL);
CREATE FUNCTION work(queue text, outcome text = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    sent saga_command;
    answer saga_result;
BEGIN
    SELECT * INTO sent FROM saga_claim(ARRAY[queue]);
    IF NOT FOUND THEN
        RETURN 'nothing';
    END IF;
    INSERT INTO keys SELECT sent.idempotency_key, sent.saga_id, chr(ascii('A') + count(*)::int)
    FROM keys WHERE saga_id = sent.saga_id ON CONFLICT DO NOTHING;
    IF outcome IS NOT NULL THEN
        answer := saga_advance(sent.saga_id, sent.command, outcome, attempt => sent.attempt);
    END IF;
    RETURN concat_ws(' ', sent.action, (SELECT letter FROM keys WHERE key = sent.idempotency_key), answer.state);
END $$;

-- A webhook about the first charge.
CREATE FUNCTION webhook(id text, outcome text) RETURNS text LANGUAGE sql AS $$
    SELECT disposition || ' ' || state FROM keys, saga_advance(id, 'charge', outcome, idempotency_key => key, event_id => 'e')
    WHERE keys.saga_id = id AND letter = 'A'
$$;

CREATE FUNCTION open_cases(id text) RETURNS text LANGUAGE sql
AS $$ SELECT string_agg(kind, ' ') FROM saga_cases WHERE saga_id = id AND closed_at IS NULL $$;

-- Each timeline has a definition, a queue and a saga of its own name.
CREATE FUNCTION define(name text, charge jsonb = '{"lookup": "find"}') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM saga_restock(name, 10);
    PERFORM saga_define(name, jsonb_build_object('steps', jsonb_build_array(
        '{"name": "stock", "hold": "$.input.items", "ttl": "10 minutes"}'::jsonb,
        jsonb_build_object('name', 'charge', 'queue', name, 'undo', 'refund') || charge,
        '{"name": "sold", "confirm": "stock"}'::jsonb,
        jsonb_build_object('name', 'ship', 'queue', name || '.carrier', 'lookup', 'track', 'pivot', true))));
END $$;

CREATE FUNCTION start(name text, id text = NULL) RETURNS text LANGUAGE sql AS $$
    SELECT state FROM saga_start(name, coalesce(id, name), jsonb_build_object('card', 'first', 'items',
        jsonb_build_array(jsonb_build_object('sku', name, 'quantity', 3))))
$$;

-- concepts.md: a lookup that comes too early
SELECT define('early'), start('early'), work('early', 'unknown'), after(6) \gset
SELECT is(work('early', 'absent'), 'find A CHARGE_UNKNOWN', 'an absent within the lease leaves the doubt');
SELECT after(24) \gset
SELECT alike(work('early', 'absent'), 'find A %', 'the lookup is repeated when the lease has ended');
SELECT is(work('early', 'succeeded'), 'charge A ACCEPTED', 'and only then the charge');

-- concepts.md: keys
SELECT define('lost', '{}'), start('lost'), work('lost'), after(30), after(1) \gset
SELECT is(work('lost', 'succeeded'), 'charge A ACCEPTED', 'a lost reply keeps the key');
SELECT define('card', '{"on_reject": {"wait": "10 minutes"}, "args": {"card": "$.input.card"}}'), start('card') \gset
SELECT is(work('card', 'rejected'), 'charge A CHARGE_REJECTED', 'the first card is declined');
SELECT after(60), saga_amend('card', '{"card": "second"}'), after(1) \gset
SELECT is(work('card', 'succeeded'), 'charge B ACCEPTED', 'the second has a new key');
SELECT is(webhook('card', 'rejected'), 'stale ACCEPTED', 'a late failure of the first changes nothing');

-- concepts.md: a refund that overtakes its charge
SELECT define('late'), start('late'), work('late'), after(10), saga_cancel('late') \gset
SELECT is(work('late'), 'nothing', 'a cancel waits for the lease');
SELECT after(20) \gset
SELECT is(work('late', 'absent'), 'find A COMPENSATING', 'then the charge is looked up');
SELECT is(work('late', 'absent'), 'refund B CANCELLED', 'and refunded all the same');
SELECT after(20) \gset
SELECT is(webhook('late', 'succeeded'), 'applied COMPENSATING', 'the late charge reopens the saga');
SELECT is(work('late', 'succeeded'), 'refund C CANCELLED', 'and is refunded under a new key');

-- concepts.md: a refund that is refused
SELECT define('refused'), start('refused'), work('refused', 'succeeded') AS paid, work('refused.carrier', 'rejected') \gset
SELECT is(work('refused', 'rejected'), 'refund C NEEDS_REVIEW', 'a refused refund waits for a person');
SELECT is(available, 10::bigint, 'but the stock is back') FROM saga_stock WHERE sku = 'refused';
SELECT after(7200), saga_resolve('refused', 'charge.undo', 'retry', 'topped up') \gset
SELECT is(work('refused', 'succeeded'), 'refund D CANCELLED', 'the retry has a new key');

-- concepts.md: the pivot
SELECT define('pivot'), start('pivot'), work('pivot', 'succeeded') AS paid, work('pivot.carrier') \gset
SELECT is(disposition, 'deferred', 'a cancel waits for the carrier') FROM saga_cancel('pivot');
BEGIN;
SELECT state AS if_refused FROM saga_advance('pivot', 'ship', 'rejected', attempt => 1) \gset
ROLLBACK;
SELECT is(:'if_refused'::text, 'COMPENSATING', 'a refusal turns the saga back');
SELECT is(state, 'COMPLETED', 'a shipment leads on') FROM saga_advance('pivot', 'ship', 'succeeded', attempt => 1);
SELECT is(open_cases('pivot'), 'cancel_too_late', 'with a case');

-- participants.md: a long job
SELECT define('long'), start('long'), work('long'), after(20) \gset
SELECT isnt(saga_extend('long', 'charge', 1, '30 seconds'), NULL, 'a lease is extended');
SELECT after(11) \gset
SELECT is(state, 'ACCEPTED', 'and outlasts the timeout') FROM saga_instances WHERE saga_id = 'long';

-- operations.md: a charge in doubt during an outage
SELECT define('outage'), start('outage'), work('outage', 'unknown'), after(600) \gset
SELECT is(state || ' ' || available, 'COMPENSATING 10', 'the hold expires, and the saga waits')
FROM saga_instances, saga_stock WHERE saga_id = 'outage' AND sku = 'outage';
SELECT after(660), work('outage', 'succeeded') \gset
SELECT is(work('outage', 'succeeded'), 'refund B CANCELLED', 'the charge is found and refunded');

-- operations.md: overload
SELECT define('busy'), start('busy', 'old') AS first, after(90), start('busy', 'new') \gset
BEGIN;
SELECT saga_id AS at_90 FROM saga_claim('{busy}') \gset
ROLLBACK;
SELECT after(25) \gset
BEGIN;
SELECT saga_id AS at_115 FROM saga_claim('{busy}') \gset
ROLLBACK;
SELECT is(:'at_90'::text, 'old', 'the oldest goes first');
SELECT is(:'at_115'::text, 'new', 'until it has waited a fifth of its time');
SELECT after(456) \gset
SELECT is(array_agg(saga_id), '{new}', 'it is not begun without time for its call') FROM saga_claim('{busy}', 2);
SELECT after(30) \gset
SELECT is(state || ' ' || reason, 'CANCELLED hold_lost', 'and is shed') FROM saga_instances WHERE saga_id = 'old';

-- tables.md: a count that arrives late
SELECT define('count'), start('count', 'c1') AS first, start('count', 'c2'), work('count', 'succeeded') \gset
SELECT clock_timestamp() + current_setting('test.seconds')::int * interval '1 second' AS counted_at, after(60) \gset
SELECT alike(work('count.carrier', 'succeeded'), 'ship % COMPLETED', 'three units ship after the count');
BEGIN;
SELECT saga_set_stock('count', 10) AS without_time \gset
ROLLBACK;
SELECT is(:without_time, 7, 'without its time, the count would sell them again');
SELECT is(saga_set_stock('count', 10, :'counted_at'), 4::bigint, 'with it, it does not');

-- recovery.md: an order that was paid and shipped in the lost time
SELECT define('restored'), start('restored'), saga_deactivate('restored'), after(9000), saga_activate('reconciled') \gset
SELECT is(work('restored', 'succeeded'), 'find A SHIP_UNKNOWN', 'the payment is looked up, and the hold has its time back');
SELECT is(work('restored.carrier', 'succeeded'), 'track B COMPLETED', 'and so is the shipment');

SELECT * FROM finish();
