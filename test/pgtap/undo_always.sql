-- The step key "undo_always", and what a wait's "when" reads, from a definition through to the commands.
SELECT no_plan();

CREATE FUNCTION define(name text, payment jsonb) RETURNS int LANGUAGE sql
RETURN saga_define(name, jsonb_build_object('steps', jsonb_build_array(
    '{"name": "check", "queue": "checks", "undo": null}'::jsonb,
    '{"name": "payment", "queue": "payments", "undo": "refund", "args": {"id": "$.input.id"}}' || payment)));

-- What the provider is sent when the saga turns back before its payment.
CREATE FUNCTION sent_after_rejection(name text, payment jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT define(name, payment), saga_start(name, name, '{"id": "pi_1", "paid": false}');
    SELECT saga_advance(saga_id, command, 'rejected', NULL, attempt) FROM saga_claim('{checks}');
    SELECT string_agg(action || ' ' || payload::text, ', ') FROM saga_claim('{payments}', 10);
$$;

SELECT is(sent_after_rejection('a', '{"undo_always": true}'), 'refund {"id": "pi_1"}', 'a step that was never reached is undone');
SELECT is(sent_after_rejection('b', '{"undo_always": false}'), NULL, 'but not with false');
SELECT is(sent_after_rejection('c', '{}'), NULL, 'nor by default');
SELECT is(sent_after_rejection('d', '{"undo_always": true, "args": "$.results.check.id"}'), NULL, 'nor without a payload');
SELECT is(sent_after_rejection('e', '{"undo_always": true, "when": "$.input.paid == true"}'), NULL, 'nor if it is skipped');

SELECT saga_define('review', '{"steps": [
    {"name": "score", "queue": "risk", "undo": null},
    {"name": "payment", "queue": "cards", "undo": "refund"},
    {"name": "review", "wait": "1 hour", "when": "lax exists($.results.score.doubt)"}]}');
SELECT saga_start('review', 'r');
SELECT is(status, 'RUNNING', 'an early rejection waits for the result that its condition reads')
FROM saga_advance('r', 'review', 'rejected');
SELECT is(reason, 'review_rejected', 'and for no later step')
FROM saga_claim('{risk}') c, saga_advance(c.saga_id, c.command, 'succeeded', '{"doubt": true}', c.attempt);
SELECT is(count(*), 0::bigint, 'so no card is charged') FROM saga_claim('{cards}');

SELECT * FROM finish();
