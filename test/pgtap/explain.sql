\ir include/business.sql

CREATE FUNCTION definition() RETURNS jsonb RETURN '{"deadline": "1 day", "steps": [
    {"name": "stock", "hold": "$.input", "ttl": "1 day"},
    {"name": "payment", "queue": "payments", "undo": "refund", "timeout": "1 hour"},
    {"name": "allocation", "confirm": "stock"},
    {"name": "shipping", "queue": "shipping", "lookup": "find", "pivot": true, "timeout": "1 hour"},
    {"name": "receipt", "queue": "mail"}]}'::jsonb;
SELECT saga_define('order', definition());
SELECT saga_restock('A', 100);

CREATE FUNCTION buy(id text, quantity int = 1, definition text = 'order') RETURNS text
RETURN (saga_start(definition, id, jsonb_build_array(jsonb_build_object('sku', 'A', 'quantity', quantity)))).state;

-- Everything but the message and the reference, without the empty lists.
CREATE FUNCTION explanation(id text) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', e ->> 'user_status', e ->> 'phase',
                     (SELECT string_agg(list || translate(e ->> list, '" ', ''), ' ')
                      FROM unnest('{done, failed, undoing, undone}'::text[]) list WHERE e -> list <> '[]'),
                     CASE WHEN (e -> 'can_cancel')::boolean THEN 'can_cancel' END)
    FROM saga_explain(id) e
$$;
CREATE FUNCTION message(id text, locale text = 'en') RETURNS text RETURN saga_explain(id, locale) ->> 'message';

CREATE TABLE seen (phase text, english text, korean text);
CREATE FUNCTION shows(id text, expected text, what text) RETURNS text LANGUAGE sql AS $$
    INSERT INTO seen VALUES (saga_explain(id) ->> 'phase', message(id), message(id, 'ko'));
    SELECT is(explanation(id), expected, what);
$$;

SELECT buy('ok');
SELECT set_eq($$SELECT jsonb_object_keys(saga_explain('ok'))$$,
              '{user_status, phase, done, failed, undoing, undone, can_cancel, reference, message,
                details, version, amount, currency}'::text[], 'the keys');
SELECT shows('ok', 'processing processing done[stock] can_cancel', 'a new order');
SELECT complete('ok');
SELECT shows('ok', 'processing processing done[stock,payment,allocation,shipping]', 'no cancel after the pivot');
SELECT report('ok', 'receipt', 'rejected');
SELECT shows('ok', 'needs_attention checking done[stock,payment,allocation,shipping] failed[receipt]',
             'a failure after the pivot undoes nothing');
SELECT saga_resolve('ok', 'receipt', 'accept', 'no address');
SELECT shows('ok', 'confirmed confirmed done[stock,payment,allocation,shipping]', 'the end');

SELECT buy('sold_out', 1000);
SELECT shows('sold_out', 'cancelled undone failed[stock]', 'no stock');
SELECT buy('early'), saga_cancel('early');
SELECT shows('early', 'cancelled undone undone[stock]', 'a cancel before the payment');
SELECT buy('declined'), answer('payments', 'rejected');
SELECT shows('declined', 'cancelled undone failed[payment] undone[stock]', 'a declined card');

SELECT buy('doubt'), answer('payments', 'unknown');
SELECT shows('doubt', 'processing checking done[stock] can_cancel', 'a payment in doubt');
SELECT saga_cancel('doubt');
SELECT shows('doubt', 'cancelling undoing done[stock]', 'an undo sent to be safe is not shown');
SELECT answer('payments', 'succeeded');
SELECT shows('doubt', 'cancelled undone failed[payment] undone[stock]', 'even if it claims to have refunded');
SELECT is(message(id), 'Your request was cancelled.', id || ': nothing was charged, so nothing is said to be back')
FROM unnest('{sold_out, early, declined, doubt}'::text[]) id;

SELECT buy('refused'), answer('payments', 'succeeded'), answer('shipping', 'rejected');
SELECT shows('refused', 'cancelling undoing done[stock] failed[shipping] undoing[payment]', 'a refund under way');
SELECT answer('payments', 'succeeded');
SELECT shows('refused', 'cancelled undone failed[shipping] undone[stock,payment]', 'and made');
SELECT alike(message('refused'), '%was reversed.', 'only now is anything said to be reversed');

SELECT buy('stuck'), answer('payments', 'succeeded'), answer('shipping', 'rejected'), answer('payments', 'rejected');
SELECT shows('stuck', 'needs_attention undo_failed failed[shipping] undoing[payment] undone[stock]', 'a failed refund');
SELECT saga_resolve('stuck', 'payment.undo', 'accept', 'gave a voucher');
SELECT shows('stuck', 'cancelled undone done[payment] failed[shipping] undone[stock]', 'that an operator let be');
SELECT unalike(message('stuck'), '%reversed%', 'is not called reversed');

SELECT buy('late'), answer('payments', 'succeeded'), answer('shipping', 'unknown');
SELECT is((saga_cancel('late')).disposition, 'deferred', 'a cancel that waits for the pivot');
SELECT shows('late', 'processing checking done[stock,payment,allocation]', 'is not offered again');

SELECT buy('shipped'), report('shipped', 'payment', 'succeeded'), report('shipped', 'shipping', 'rejected'),
       report('shipped', 'shipping', 'succeeded');
SELECT is(saga_explain('shipped') ->> 'phase', 'checking', 'a pivot that succeeds late is no failed undo');

CREATE FUNCTION coupon(command jsonb) RETURNS jsonb RETURN '{}'::jsonb;
SELECT saga_define('discounted', '{"steps": [{"name": "coupon", "function": "public.coupon", "undo": "public.coupon"},
                                             {"name": "payment", "queue": "cards", "undo": "refund"}]}');
SELECT buy('coupon', 1, 'discounted'), answer('cards', 'rejected');
SELECT shows('coupon', 'cancelled undone failed[payment] undone[coupon]', 'a declined card after a function step');
SELECT is(message('coupon'), 'Your request was cancelled.', 'does not read as money coming back');

SELECT is(count(DISTINCT phase), 6::bigint, 'every phase was shown') FROM seen;
SELECT is(count(DISTINCT korean), count(DISTINCT english), 'each message has a Korean one') FROM seen;
SELECT is_empty($$SELECT FROM seen WHERE korean !~ '[가-힣]' OR english ~* 'refund' OR korean ~ '환불'$$,
                'in Korean, and none speaks of a refund');
SELECT is(message('ok', 'ko_KR'), '요청이 확정되었습니다.', 'a region falls back to its language');
SELECT is(message('ok', 'fr'), message('ok'), 'an unknown language to English');

SELECT saga_define('worded', definition() || '{"messages": {"en": {"processing": "Packing!"},
    "pt-BR": {"processing": "Embalando"}, "ko": {"undone": "주문 취소"}}}');
SELECT buy('worded', 1, 'worded');
SELECT is(ARRAY[message('worded', 'en-GB'), message('worded', 'pt_br'), message('worded', 'fr'), message('worded', 'ko')],
          ARRAY['Packing!', 'Embalando', 'Packing!', '요청을 접수하여 처리하고 있습니다.'],
          'a definition replaces messages by locale');
SELECT saga_cancel('worded');
SELECT is(ARRAY[message('worded'), message('worded', 'KO')], ARRAY['Your request was cancelled.', '주문 취소'],
          'and by phase');

SELECT matches(saga_explain('ok') ->> 'reference', '^[1-9][0-9]{9}$', 'a reference has ten digits');
SELECT is(ARRAY(SELECT saga_id::text COLLATE "default" FROM saga_instances
                WHERE reference = saga_explain('stuck') ->> 'reference'), '{stuck}', 'and support can look it up');

SELECT throws_ok($$SELECT saga_explain('nobody')$$, 'SG001', NULL, 'no such saga');
SELECT throws_ok($$SELECT saga_explain(NULL)$$, '22004', NULL, 'no id');
SELECT throws_ok($$SELECT saga_explain('ok', NULL)$$, '22004', NULL, 'no locale');

CREATE ROLE storefront;
SELECT saga_grant('storefront', 'app');
SET ROLE storefront;
SELECT is(saga_explain('ok') ->> 'phase', 'confirmed', 'an application may ask');
RESET ROLE;

SELECT * FROM finish();
