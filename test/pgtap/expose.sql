-- What saga_explain tells a checkout page: exposed values, and the truth about optional steps and families.
\ir include/harness.sql
\ir include/changes.sql
SELECT no_plan();

CREATE FUNCTION shows(phase text, details jsonb, what text, id text = 'o1') RETURNS text LANGUAGE sql AS $$
    SELECT expect(jsonb_build_array(e -> 'phase', e -> 'details'), jsonb_build_array(phase, details), what)
    FROM saga_explain(id) e
$$;
CREATE FUNCTION lists(expected text, id text = 'o1') RETURNS text LANGUAGE sql AS $$
    SELECT expect(concat_ws(' ', e ->> 'phase',
                            (SELECT string_agg(list || translate(e ->> list, '" ', ''), ' ')
                             FROM unnest('{done, failed, undoing, undone}'::text[]) list WHERE e -> list <> '[]'),
                            CASE WHEN (e -> 'can_cancel')::boolean THEN 'can_cancel' END), expected, id || ' reads ' || expected)
    FROM saga_explain(id) e
$$;
CREATE FUNCTION checkout(keys jsonb = '["redirect_url", "code"]') RETURNS jsonb
RETURN changed('payment', jsonb_build_object('expose', keys), changing_order())
       || '{"amount": "$.input.amount", "currency": "$.input.currency"}';
CREATE FUNCTION asks_for_redirect() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEXT starts('applied %');
    RETURN NEXT claims('payment#1');
    RETURN NEXT reports('payment#1', 'pending', 'applied PAYMENT_PENDING', '{"redirect_url": "a", "secret": "s", "code": null}');
END $$;

SELECT scenario('a redirect, a decline and a second card', checkout());
SELECT asks_for_redirect();
SELECT shows('action_required', '{"payment": {"redirect_url": "a"}}', 'only listed keys that have a value');
SELECT expect(jsonb_build_array(e -> 'version', e -> 'amount', e -> 'currency'), jsonb_build_array(version_of(), 45000, 'KRW'),
              'the version and the money') FROM saga_explain('o1') e;
SELECT expect(ARRAY[saga_explain('o1') ->> 'message', saga_explain('o1', 'ko') ->> 'message'],
              ARRAY['We need something more from you to go on with your request.', '요청을 계속 진행하려면 추가 조치가 필요합니다.'], 'the messages');
SELECT notifies('payment', 'pending', 'applied %');
SELECT shows('action_required', '{"payment": {"redirect_url": "a"}}', 'a poll with no result keeps it');
SELECT notifies('payment', 'rejected', 'applied PAYMENT_REJECTED', '{"code": "expired_card", "secret": "s"}');
SELECT shows('action_required', '{"payment": {"code": "expired_card"}}', 'a rejection replaces it');
SELECT amends('{"card": "b", "amount": 40000}', 'applied %');
SELECT shows('processing', '{}', 'nothing of the first card is shown for the second');
SELECT expect(saga_explain('o1') -> 'amount', '40000', 'the amount follows');
SELECT claims_and_reports('payment#2', 'pending', 'applied PAYMENT_PENDING');
SELECT shows('processing', '{}', 'even when the second is pending with no result');
SELECT notifies('payment', 'rejected', 'applied PAYMENT_REJECTED', key => key_of('payment#2'));
SELECT shows('action_required', '{}', 'or rejected with none');
SELECT amends('{"card": "c"}', 'applied %');
SELECT claims('payment#3');
SELECT reports('payment#3', 'rejected', 'applied COMPENSATING %', '{"code": "stolen"}');
SELECT shows('undoing', '{"payment": {"code": "stolen"}}', 'the last rejection says why');

SELECT scenario('a redirect that was followed', checkout());
SELECT asks_for_redirect();
SELECT provider_receives('payment#1');
SELECT notifies('payment', 'succeeded', 'applied PAYMENT_AUTHORIZED');
SELECT shows('processing', '{}', 'is gone, though the success had no result');

SELECT scenario('a redirect that is no longer needed', checkout());
SELECT asks_for_redirect();
SELECT notifies('payment', 'pending', 'applied %', '{"status": "processing"}');
SELECT shows('processing', '{}', 'is gone with the next result');

SELECT scenario('a redirect of a cancelled order', checkout());
SELECT asks_for_redirect();
SELECT cancels('applied COMPENSATING %');
SELECT shows('undoing', '{}', 'is gone');

SELECT scenario('a redirect of a pivot', steps('{"name": "payment", "queue": "payments", "pivot": true, "expose": ["redirect_url"]}'));
SELECT asks_for_redirect();
SELECT cancels('deferred %');
SELECT shows('checking', '{}', 'is gone while a cancel waits');

SELECT scenario('errors', checkout('["message"]'));
SELECT starts('applied %');
SELECT claims('payment#1');
SELECT reports('payment#1', 'retry', 'applied %', '{"message": "bad API key"}');
SELECT shows('processing', '{}', 'are not exposed');

SELECT scenario('a migration', changing_order());
SELECT asks_for_redirect();
SELECT shows('processing', '{}', 'nothing is exposed unasked');
SELECT expect(jsonb_build_array(e -> 'amount', e -> 'currency'), '[null, null]', 'and there is no money') FROM saga_explain('o1') e;
SELECT migrates(checkout() || '{"messages": {"en": {"action_required": "Ask your bank."}}}', 'applied %');
SELECT shows('action_required', '{"payment": {"redirect_url": "a"}}', 'the new version decides');
SELECT expect(saga_explain('o1') ->> 'message', 'Ask your bank.', 'and has its own message');
SELECT migrates(checkout('[]'), 'applied %');
SELECT shows('processing', '{}', 'and can hide it again');

SELECT scenario('a result', steps(jsonb_build_object('parallel', jsonb_build_array(booking('seat', '{"expose": ["reply_to"]}'), booking('meal')))));
SELECT reaches('seat');
SELECT claims('meal#1 seat#1');
SELECT answers('seat#1', 'applied %');
SELECT answers('meal#1', 'applied COMPLETED');
SELECT shows('confirmed', '{"seat": {"reply_to": "seat#1"}}', 'of a branch stays');
SELECT saga_erase('o1') \gset
SELECT shows('confirmed', '{}', 'until it is erased');

SELECT scenario('an early rejection', steps(booking('seat'), '{"name": "approval", "wait": "1 hour", "expose": ["why"]}'));
SELECT starts('applied %');
SELECT notifies('approval', 'rejected', 'applied %', '{"why": "budget"}');
SELECT shows('undone', '{"approval": {"why": "budget"}}', 'is exposed');

SELECT scenario('steps that were passed over', steps(booking('gift', '{"optional": true, "expose": ["code"]}'),
                '{"name": "objection", "wait": "1 hour", "on_timeout": "continue"}', booking('seat')));
SELECT starts('applied %');
SELECT notifies('gift', 'rejected', 'applied %', '{"code": "none_left"}');
SELECT shows('processing', '{"gift": {"code": "none_left"}}', 'ask nothing of the customer');
SELECT time_passes('61 minutes');
SELECT claims_and_answers('seat#1', 'applied COMPLETED');
SELECT lists('confirmed done[seat] failed[gift]');

SELECT scenario('an undo of a step that was never tried', changed('payment', '{"undo_always": true}'));
SELECT starts('applied COMPENSATING %', input => order_input() || '{"items": [{"sku": "SKU-A", "quantity": 2}]}');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED%');
SELECT lists('undone failed[inventory]');

SELECT saga_define('room', steps(booking('book', '{"expose": ["url"]}'))) \gset
CREATE FUNCTION trip() RETURNS jsonb
RETURN steps('{"name": "rooms", "saga": "room"}', '{"name": "ticket", "queue": "bookings", "pivot": true}');
CREATE FUNCTION child() RETURNS text RETURN (SELECT saga_id FROM saga_instances WHERE parent_id = 'o1');
CREATE FUNCTION child_books() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEXT starts('applied %');
    RETURN NEXT claims('%/book#1');
END $$;

SELECT scenario('a child', trip());
SELECT child_books();
SELECT reports(child() || '/book#1', 'unknown', 'applied %');
SELECT lists('checking can_cancel');
SELECT saga_advance(child(), 'book', 'pending', '{"url": "u"}') \gset
SELECT shows('action_required', '{"book": {"url": "u"}}', 'needs the customer', child());
SELECT shows('action_required', '{}', 'and so does its parent');
SELECT answers(child() || '/book#1', 'applied AWAITING_PARENT');
SELECT lists('processing done[book]', child());
SELECT lists('processing done[rooms] can_cancel');
SELECT cancels('applied COMPENSATING %');
SELECT lists('undoing undoing[rooms]');
SELECT claims_and_answers(child() || '/book.undo#1', 'applied CANCELLED%');
SELECT lists('undone undone[rooms]');
SELECT alike(saga_explain('o1') ->> 'message', '%was reversed.', 'what a child reversed counts for its parent');

SELECT scenario('a child whose undo fails', trip());
SELECT child_books();
SELECT answers(child() || '/book#1', 'applied AWAITING_PARENT');
SELECT cancels('applied COMPENSATING %');
SELECT claims_and_reports(child() || '/book.undo#1', 'rejected', 'applied NEEDS_REVIEW%');
SELECT lists('undo_failed undoing[rooms]');
SELECT saga_resolve(child(), 'book.undo', 'accept', 'gave a voucher') \gset
SELECT alike(saga_explain('o1') ->> 'message', '%separately.', 'what a child let stand is not called reversed');

SELECT throws_like(format($$SELECT saga_define('bad', %L)$$, checkout(keys)), '%"payment"%"expose"%' || complaint, 'expose ' || complaint)
FROM (VALUES ('"code"'::jsonb, 'an array of strings%'), ('[1]', 'must list strings%'), ('[""]', 'a key%'),
             ('["$.code"]', 'is a path%'), (to_jsonb(array_fill('a'::text, '{33}')), 'the limit is 32')) bad (keys, complaint);

SELECT end_scenarios();
