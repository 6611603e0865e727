-- What is known before the saga gets there: a rejection, or an effect that needs no call of ours.
\ir include/business.sql

SELECT saga_define('screened', '{"steps": [
    {"name": "score", "queue": "risk", "undo": null},
    {"name": "pay", "queue": "payments", "undo": "refund"},
    {"name": "checks", "when": "$.input.amount > 100", "parallel": [
        {"name": "review", "wait": "1 hour", "when": "$.results.score.risk > 5"}, {"name": "consent", "wait": "1 hour"}]},
    {"name": "ship", "queue": "shipping", "pivot": true}]}');
SELECT saga_start('screened', id, jsonb_build_object('amount', amount))
FROM (VALUES ('small', 1), ('large', 500), ('risky', 500), ('safe', 500)) o (id, amount);

SELECT is(report('large', 'consent', 'rejected'), 'CANCELLED', 'a condition on the input is known at once');
SELECT is(report('small', 'consent', 'rejected'), 'ACCEPTED', 'and a wait that will be skipped rejects nothing');
SELECT is(report(id, 'review', 'rejected'), 'ACCEPTED', 'a condition on a result waits for it') FROM unnest('{risky,safe}'::text[]) id;
SELECT is(reason, 'review_rejected', 'and then turns back') FROM saga_advance('risky', 'score', 'succeeded', '{"risk": 9}');
SELECT is(state, 'ACCEPTED', 'or not') FROM saga_advance('safe', 'score', 'succeeded', '{"risk": 1}');
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{payments}', 10)), '{safe}', 'no rejected order is charged');

SELECT saga_define('prepaid', '{"steps": [
    {"name": "stock", "hold": "$.input.items"},
    {"name": "pay", "queue": "browser", "undo": "refund", "undo_always": true, "when": "lax exists($.input.intent)",
     "args": {"intent": "$.input.intent"}},
    {"name": "keep", "confirm": "stock"}]}');
SELECT is(state, 'COMPENSATING', 'an order that was paid in the browser finds no stock')
FROM saga_start('prepaid', 'paid', '{"items": [{"sku": "gone", "quantity": 1}], "intent": "pi_1"}');
SELECT is(state, 'CANCELLED', 'one whose step would be skipped has nothing to undo')
FROM saga_start('prepaid', 'free', '{"items": [{"sku": "gone", "quantity": 1}]}');
SELECT is((c.action, c.payload, r.state, r.reason), ('refund'::text, '{"intent": "pi_1"}'::jsonb, 'CANCELLED'::text, 'insufficient_stock'::text),
          'the refund has the payload')
FROM saga_claim('{browser}', 10) c, saga_advance(c.saga_id, c.command, 'succeeded', attempt => c.attempt) r;

SELECT * FROM finish();
