-- saga_money_at_risk counts each amount once. test/t/monitoring/analysts.pl compares it with a provider's ledger.
\ir include/shop.sql
\ir include/shows.sql
SELECT * FROM no_plan();

SELECT shows('SELECT saga_id, situation, amount, currency FROM saga_money_at_risk ORDER BY 1',
             '{o-17 in_review - -, o-doubt in_doubt - -, o-late in_review - -}', 'sagas with no amount are listed all the same');
SELECT is(extract(minute FROM updated_at - since)::int, 7, 'another "unknown" does not restart the time in doubt')
FROM saga_money_at_risk JOIN saga_instances USING (saga_id) WHERE saga_id = 'o-doubt';

SELECT FROM saga_define('order', (SELECT definition FROM saga_definitions) || '{"amount": "$.input.amount", "currency": "krw"}');
SELECT FROM saga_migrate('o-doubt', 2, 'for its amount');

CREATE FUNCTION at_risk(root text, expected text[], what text) RETURNS text LANGUAGE sql
RETURN shows(format('SELECT saga_id, situation, amount, currency FROM saga_money_at_risk WHERE root_id = %L ORDER BY 1', root), expected, what);
SELECT at_risk('o-doubt', '{o-doubt in_doubt 45000 KRW}', 'a migration gives one its amount');

-- Reports such as 'payment succeeded', or with a child's suffix '~>parcels.0 label unknown'.
CREATE PROCEDURE tell(root text, VARIADIC reports text[]) LANGUAGE plpgsql AS $$
DECLARE
    words text[];
BEGIN
    FOR words IN SELECT string_to_array(CASE WHEN report ^@ '~' THEN '' ELSE ' ' END || report, ' ') FROM unnest(reports) report LOOP
        PERFORM saga_advance(root || words[1], words[2], words[3]);
    END LOOP;
END $$;

CALL shop.start('a');
CALL tell('a', 'payment pending');
SELECT at_risk('a', '{}', 'a buyer at the bank is no doubt');
CALL tell('a', 'payment succeeded', 'shipping unknown');
SELECT at_risk('a', '{a in_doubt 45000 KRW}', 'a payment hangs on the pivot');
CALL tell('a', 'shipping succeeded', 'receipt unknown');
SELECT at_risk('a', '{}', 'but not on a receipt');
CALL tell('a', 'receipt succeeded', 'payment reversed', 'shipping reversed');
SELECT at_risk('a', '{a in_review 45000 KRW}', 'a completed saga with two cases counts once');

CALL shop.start('b');
CALL tell('b', 'payment succeeded', 'shipping rejected');
SELECT at_risk('b', '{}', 'a refund in the queue is no doubt');
CALL tell('b', 'payment.undo unknown');
SELECT at_risk('b', '{b in_doubt 45000 KRW}', 'one with no answer is');
CALL tell('b', 'payment.undo succeeded');
SELECT at_risk('b', '{}', 'until it has one');

SELECT FROM saga_define('blind', '{"amount": 700, "currency": "EUR", "steps": [{"name": "payment", "queue": "blind", "undo": "refund"}]}');
SELECT FROM saga_start('blind', 'c');
CALL tell('c', 'payment unknown');
SELECT FROM saga_cancel('c');
SELECT at_risk('c', '{c in_doubt 700 EUR}', 'a payment that was given up is still in doubt');
CALL tell('c', 'payment.undo rejected');
SELECT at_risk('c', '{c in_review 700 EUR}', 'review comes before doubt');
SELECT FROM saga_resolve('c', 'payment.undo', 'accept', 'written off');
SELECT at_risk('c', '{}', 'what was written off hangs on nothing');

SELECT FROM saga_define('later', '{"amount": 5, "currency": "EUR", "steps": [
    {"name": "shipping", "queue": "blind", "pivot": true}, {"name": "charge", "queue": "invoices"}]}');
SELECT FROM saga_start('later', 'd');
CALL tell('d', 'shipping succeeded', 'charge unknown');
SELECT at_risk('d', '{d in_doubt 5 EUR}', 'where no args tell which step has the money, each may');

-- Families

SELECT FROM saga_define('carrier', '{"steps": [{"name": "buy", "queue": "labels", "pivot": true}]}');
SELECT FROM saga_define('parcel', '{"amount": "$.input.amount", "labels": {"seller": "$.input.seller"}, "steps": [
    {"name": "label", "saga": "carrier", "pivot": true}]}');
SELECT FROM saga_define('cart', '{"amount": "$.input.total", "currency": "USD", "labels": {"shop": "north", "seller": "many"}, "steps": [
    {"name": "payment", "queue": "cards", "undo": "void", "args": {"sum": "$.input.total"}},
    {"name": "parcels", "saga": "parcel", "each": "$.input.parcels", "require": "any", "pivot": true},
    {"name": "capture", "queue": "cards", "args": {"sum": "$.results.parcels.amount"}}]}');
SELECT FROM unnest('{e,f,g}'::text[]) id, saga_start('cart', id, '{"total": 9000, "parcels": [
    {"amount": 5000, "seller": "x"}, {"amount": 3000, "seller": "y"}, {"amount": 1000, "seller": "z"}]}');

CALL tell('e', 'payment succeeded', '~>parcels.0~>label buy unknown', '~>parcels.2~>label buy unknown');
SELECT at_risk('e', '{e~>parcels.0 in_doubt 5000 USD, e~>parcels.2 in_doubt 1000 USD}', 'a doubt concerns the nearest amount above it');
SELECT is(labels, '{"shop": "north", "seller": "x"}', 'which has its parent''s labels too') FROM saga_money_at_risk WHERE saga_id = 'e~>parcels.0';
CALL tell('e', 'payment reversed');
SELECT at_risk('e', '{e in_review 9000 USD}', 'a cart includes its parcels');

CALL tell('f', 'payment succeeded', '~>parcels.0~>label buy succeeded', '~>parcels.1~>label buy rejected',
          '~>parcels.2~>label buy succeeded', 'capture unknown');
SELECT at_risk('f', '{f in_doubt 6000 USD}', 'a capture is for what has shipped');
CALL tell('f', 'capture succeeded');
SELECT FROM saga_erase('f');
CALL tell('f', 'capture reversed');
SELECT at_risk('f', '{f in_review 6000 USD}', 'also once the cart is erased');

CALL tell('g', 'payment succeeded', '~>parcels.0~>label buy rejected', '~>parcels.1~>label buy rejected',
          '~>parcels.2~>label buy rejected', 'payment.undo rejected');
SELECT at_risk('g', '{g in_review 9000 USD}', 'a cart that turns back owes all');

SELECT FROM saga_define('seller', '{"amount": "$.input.amount", "steps": [
    {"name": "boxes", "saga": "parcel", "each": "$.input.boxes", "require": "any", "pivot": true}]}');
SELECT FROM saga_define('market', jsonb_set((SELECT definition FROM saga_definitions WHERE name = 'cart'), '{steps,1,saga}', '"seller"'));
SELECT FROM saga_start('market', 'm', '{"total": 9000, "parcels": [
    {"amount": 9000, "boxes": [{"amount": 7000, "seller": "x"}, {"amount": 2000, "seller": "x"}]}]}');
CALL tell('m', 'payment succeeded', '~>parcels.0~>boxes.0~>label buy succeeded', '~>parcels.0~>boxes.1~>label buy rejected',
          'capture succeeded', 'capture reversed');
SELECT at_risk('m', '{m in_review 7000 USD}', 'an item that failed two levels down is not captured');
SELECT FROM saga_resolve('m', 'capture', 'succeeded', 'goodwill');
SELECT ok(saga_erase('m'), 'such a cart is erased');
SELECT FROM saga_advance('m', 'capture', 'reversed', event_id => 'again');
SELECT at_risk('m', '{m in_review 7000 USD}', 'and is worth the same');

SELECT FROM unnest('{card,wallet}'::text[]) name,
            saga_define(name, '{"amount": 400, "currency": "GBP", "steps": [{"name": "pay", "queue": "blind", "undo": "refund"}]}');
SELECT FROM saga_define('either', '{"steps": [{"name": "payment", "saga": ["card", "wallet"]}]}');
SELECT FROM saga_start('either', 'h');
CALL tell('h', '~>payment pay rejected', '~>payment-2 pay unknown', '~>payment pay succeeded');
SELECT shows($$SELECT situation, amount FROM saga_money_at_risk WHERE root_id = 'h' ORDER BY saga_id$$,
             '{in_review 400, in_doubt 400}', 'alternatives can each have taken the money');

-- SagaMoneyInDoubt waits for this time to grow.
SELECT FROM saga_define('slow', '{"deadline": "1 day", "steps": [{"name": "pay", "queue": "slow", "undo": "refund", "pending_for": "1 day"}]}');
SELECT FROM saga_start('slow', 'slow');
SELECT FROM saga_claim('{slow}') c, saga_advance(c.saga_id, c.command, 'absent', attempt => c.attempt);
CALL shop.pass('20 minutes');
SELECT FROM saga_claim('{slow}') c, saga_advance(c.saga_id, c.command, 'retry', attempt => c.attempt);
SELECT FROM saga_note('slow', 'the buyer has phoned');
SELECT is(extract(minute FROM updated_at - since)::int, 20, 'a doubt that began with no "unknown" is not made young by a retry or a note')
FROM saga_money_at_risk JOIN saga_instances USING (saga_id) WHERE saga_id = 'slow';

-- Cost

\ir include/finished_sagas.sql
CALL shop.copy_finished(20000);
VACUUM ANALYZE;
SELECT cmp_ok(reads('TABLE saga_money_at_risk'), '<', 1000::numeric, 'it passes over finished sagas');
CALL shop.start_many(1000);
SELECT count(saga_advance('waiting-' || n, 'payment', 'unknown')) FROM generate_series(1, 1000) n \gset
SELECT cmp_ok(reads('TABLE saga_money_at_risk'), '<', 40000::numeric, 'and reads a few rows for each saga in doubt');
SELECT is(sum(amount), 45000000::numeric, 'all of which it has') FROM saga_money_at_risk WHERE saga_id ^@ 'waiting';

SELECT * FROM finish();
