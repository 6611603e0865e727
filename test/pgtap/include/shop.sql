-- A quarter of an hour in a small shop, from noon yesterday. Whatever a customer, a provider or an operator
-- wrote contains the word PRIVATE. Afterwards:
--
--   o-done      COMPLETED
--   o-declined  CANCELLED, payment_rejected
--   o-refunded  CANCELLED: the payment's reply was lost and looked up, shipping refused, the refund made
--   o-17        NEEDS_REVIEW: shipping refused, and so was the refund
--   o-late      COMPENSATING: paid after its hold expired, with the refund in the queue
--   o-doubt     PAYMENT_UNKNOWN for 7 minutes, and asked about since
--   o-held      INVENTORY_HELD for 7 minutes
--   o-fresh     INVENTORY_HELD just now
SET client_min_messages = warning;
CREATE SCHEMA shop;

CREATE PROCEDURE shop.pass(duration interval) LANGUAGE sql AS $$
    SELECT set_config('saga.time_shift', (current_setting('saga.time_shift')::interval + duration)::text, false)
$$;

CREATE PROCEDURE shop.start(id text) LANGUAGE sql AS $$
    SELECT saga_start('order', id,
                      '{"items": [{"sku": "SKU-A", "quantity": 1}], "amount": 45000, "name": "PRIVATE 김민지"}',
                      '{"tenant": "PRIVATE"}')
$$;

-- Claims the command that has been due longest, which must be this one, and reports the outcome if there is one.
CREATE PROCEDURE shop.work(id text, wanted text, outcome text, takes interval = '0') LANGUAGE plpgsql AS $$
DECLARE
    claimed saga_command := saga_claim('{payments,shipping,mail}', 1, 'worker-1');
BEGIN
    ASSERT (claimed.saga_id, claimed.command) = (id, wanted), format('claimed %s, not %s of %s', claimed, wanted, id);
    CALL shop.pass(takes);
    IF outcome IS NOT NULL THEN
        PERFORM saga_advance(id, wanted, outcome, '{"said": "PRIVATE"}', claimed.attempt,
                             event_id => 'event-' || claimed.attempt);
    END IF;
END $$;

DO $$
BEGIN
    PERFORM set_config('saga.time_shift', (current_date - 1 + time '12:00' - now())::text, false);
    PERFORM saga_restock('SKU-A', 100), saga_define('order', '{
      "deadline": "30 minutes",
      "steps": [
        {"name": "inventory", "hold": "$.input.items", "ttl": "10 minutes", "state": "INVENTORY_HELD",
         "stale_after": "5 minutes"},
        {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment", "undo": "refund",
         "args": {"amount": "$.input.amount", "name": "$.input.name"}, "timeout": "2 minutes",
         "stale_after": "4 minutes", "state": "PAYMENT_AUTHORIZED"},
        {"name": "allocation", "confirm": "inventory"},
        {"name": "shipping", "queue": "shipping", "action": "create", "pivot": true, "state": "SHIPPING_CREATED"},
        {"name": "receipt", "queue": "mail", "action": "send"}
      ]}');

    CALL shop.start('o-done');
    CALL shop.work('o-done', 'payment', 'succeeded', takes => '1 minute');
    CALL shop.work('o-done', 'shipping', 'succeeded');
    CALL shop.work('o-done', 'receipt', 'succeeded');

    CALL shop.start('o-declined');
    CALL shop.work('o-declined', 'payment', 'rejected');

    CALL shop.start('o-refunded');
    CALL shop.work('o-refunded', 'payment', 'unknown');
    CALL shop.work('o-refunded', 'payment', 'succeeded');
    CALL shop.work('o-refunded', 'shipping', 'rejected');
    PERFORM saga_cancel('o-refunded', 'PRIVATE note');
    CALL shop.work('o-refunded', 'payment.undo', 'succeeded');

    CALL shop.start('o-17');
    CALL shop.work('o-17', 'payment', 'succeeded');
    CALL shop.work('o-17', 'shipping', 'rejected');
    CALL shop.work('o-17', 'payment.undo', 'rejected');

    CALL shop.start('o-late');
    CALL shop.work('o-late', 'payment', NULL, takes => '4 minutes');

    CALL shop.start('o-doubt');
    CALL shop.work('o-doubt', 'payment', 'unknown');
    CALL shop.start('o-held');
    CALL shop.pass('7 minutes');
    CALL shop.work('o-doubt', 'payment', 'unknown');

    PERFORM saga_sweep();
    PERFORM saga_advance('o-late', 'payment', 'succeeded', '{"said": "PRIVATE"}', attempt => 1);
    CALL shop.start('o-fresh');
END $$;
