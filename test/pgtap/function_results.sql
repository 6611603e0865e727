-- A function step's result that reads as a refusal is no success.
\ir include/business.sql
CREATE TABLE calls (saga_id text);
CREATE FUNCTION echo(command jsonb) RETURNS jsonb LANGUAGE sql
AS $$ INSERT INTO public.calls VALUES (command ->> 'saga_id') RETURNING command -> 'payload' -> (command ->> 'command') $$;
SELECT saga_define('echo', '{"steps": [{"name": "pay", "function": "public.echo", "undo": "public.echo"},
                                       {"name": "ship", "queue": "shipping", "pivot": true}]}');

-- The saga's status, its cases, and how many calls stand.
CREATE FUNCTION standing(id text) RETURNS text
RETURN concat_ws(' ', (SELECT status FROM saga_instances WHERE saga_id = id),
                 (SELECT kind || ':' || command FROM saga_cases WHERE saga_id = id), (SELECT count(*) FROM calls WHERE saga_id = id));

CREATE TABLE results (result jsonb, refuses boolean);
INSERT INTO results
SELECT unnest(ARRAY['false', '"rejected"', '"Pending"', '{"success": false}', '{"Success": "false"}', '{"ok": 0}', '{"ok": null}',
                    '{"outcome": "rejected"}', '{"outcome": "declined"}', '{"outcome": "released"}', '{"outcome": "insufficient_stock"}',
                    '{"outcome": "succeeded", "ok": false}']::jsonb[]), true
UNION ALL
SELECT unnest(ARRAY['true', 'null', '0', '""', '"succeeded"', '"fine"', '"{oops"', '[false]', '{}', '{"ok": true}', '{"success": "true"}', '{"OK": "True"}',
                    '{"outcome": "succeeded"}', '{"outcome": "held"}', '{"outcome": "confirmed"}', '{"detail": {"ok": false}}']::jsonb[]), false;
INSERT INTO results SELECT to_jsonb(result::text), refuses FROM results;

SELECT saga_start('echo', result::text, jsonb_build_object('pay', result)) FROM results;
SELECT is(standing(result::text), CASE WHEN refuses THEN 'NEEDS_REVIEW error:pay 0' ELSE 'RUNNING 1' END, result::text) FROM results;
SELECT set_eq($$SELECT saga_id FROM saga_claim('{shipping}', 100)$$, 'SELECT result::text FROM results WHERE NOT refuses',
              'only the successes ship');
SELECT matches(data ->> 'message', 'saga_reject.*rename', 'the case says what to do') FROM saga_data WHERE saga_id = 'false' AND kind = 'error';

SELECT saga_start('echo', 'undone', '{"pay.undo": {"success": false}}'), report('undone', 'ship', 'rejected');
SELECT matches(standing('undone'), '^NEEDS_REVIEW \w+:pay.undo 1$', 'an undo is held to the same rule');
SELECT saga_start('echo', 'released', '{"pay.undo": {"outcome": "released"}}'), report('released', 'ship', 'rejected');
SELECT is(standing('released'), 'CANCELLED 2', 'but may pass on what saga_hold_release said');

SELECT * FROM finish();
