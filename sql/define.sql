\set ECHO none
\i sql/include/prelude.sql
-- What saga_define takes, and every way it refuses.
CREATE FUNCTION refused(definition jsonb, code text = 'SG005') RETURNS text LANGUAGE sql
RETURN fails(code, format('SELECT saga_define(''bad'', %L)', definition));
CREATE FUNCTION refused_steps(steps text) RETURNS text LANGUAGE sql
RETURN refused(format('{"steps": [%s]}', steps)::jsonb);
CREATE FUNCTION refused_keys(keys jsonb) RETURNS text LANGUAGE sql
RETURN refused_steps(('{"name": "pay", "queue": "q", "undo": "refund"}' || keys)::text);
CREATE FUNCTION refused_top(keys jsonb) RETURNS text LANGUAGE sql
RETURN refused('{"steps": [{"name": "pay", "queue": "q", "undo": "refund"}]}' || keys);
CREATE FUNCTION public.act(command jsonb) RETURNS jsonb LANGUAGE sql RETURN command;
CREATE FUNCTION public.wrong_result(command jsonb) RETURNS text LANGUAGE sql RETURN 'x';
CREATE FUNCTION public.many_results(command jsonb) RETURNS SETOF jsonb LANGUAGE sql AS 'SELECT command';

-- Versions: JSON equal to the latest returns it, and any other makes a new one.
SELECT saga_define('v', '{"steps": [{"name": "a", "sleep": "1 s"}]}');
SELECT saga_define('v', '{ "steps":[{"sleep":"1 s", "name":"a"}] }');
SELECT saga_define('v', '{"steps": [{"name": "b", "sleep": "1 s"}]}');
SELECT saga_define('v', '{"steps": [{"name": "a", "sleep": "1 s"}]}');
SELECT name, version, running FROM saga_definitions ORDER BY name, version;

-- Arguments
SELECT fails('22004', $$SELECT saga_define(NULL, '{}')$$);
SELECT fails('22004', $$SELECT saga_define('bad', NULL)$$);
SELECT fails('22023', $$SELECT saga_define('', '{"steps": [{"name": "a", "sleep": "1 s"}]}')$$);

-- The top level
SELECT refused('[]');
SELECT refused('"steps"');
SELECT refused('{}');
SELECT refused('{"steps": {}}');
SELECT refused('{"steps": []}');
SELECT refused_top('{"dealine": "1 day"}');
SELECT refused_top('{"deadline": 30}');
SELECT refused_top('{"deadline": "soon"}');
SELECT refused_top('{"deadline": "-1 day"}');
SELECT refused_top('{"on_undo_failure": "ignore"}');
SELECT refused_top('{"publish": 1}');
SELECT refused_top('{"publish": ""}');
SELECT refused_top('{"dead_letter": true}');
SELECT refused_top('{"messages": "sorry"}');

-- Names and kinds
SELECT refused_steps('1');
SELECT refused_steps('{"sleep": "1 s"}');
SELECT refused_keys('{"name": 1}');
SELECT refused_keys('{"name": ""}');
SELECT refused_keys('{"name": "Pay"}');
SELECT refused_keys('{"name": "1st"}');
SELECT refused_keys('{"name": "pay.undo"}');
SELECT refused_keys('{"name": "결제"}');
SELECT refused_keys(jsonb_build_object('name', repeat('a', 41)));
SELECT refused_steps('{"name": "a", "sleep": "1 s"}, {"name": "a", "sleep": "2 s"}');
SELECT refused_steps('{"name": "a"}');
SELECT refused_steps('{"name": "a", "qeueu": "q", "undo": null}');
SELECT refused_keys('{"sleep": "1 s"}');
SELECT refused_keys('{"timout": "1 s"}');
SELECT refused_keys('{"ttl": "1 s"}');
SELECT refused_steps('{"name": "a", "sleep": "1 s", "undo": "wake"}');

-- Values
SELECT refused_keys('{"queue": ""}');
SELECT refused_keys('{"queue": null}');
SELECT refused_keys('{"action": 1}');
SELECT refused_keys('{"lookup": ""}');
SELECT refused_keys('{"lookup": null}');
SELECT refused_keys('{"lookup": "refund"}');
SELECT refused_keys('{"undo": false}');
SELECT refused_keys('{"undo": "pay"}');
SELECT refused_keys('{"action": "refund"}');
SELECT refused_keys('{"undo": null, "undo_lookup": "find"}');
SELECT refused_keys('{"state": 1}');
SELECT refused_keys('{"state": "COMPLETED"}');
SELECT refused_keys('{"pivot": "yes"}');
SELECT refused_keys('{"timeout": "0"}');
SELECT refused_keys('{"timeout": "0.5 ms"}');
SELECT refused_keys('{"pending_for": "6 years"}');
SELECT refused_keys('{"review_after": []}');
SELECT refused_keys('{"stale_after": "-1 s"}');
SELECT refused_keys('{"retry": 3}');
SELECT refused_keys('{"retry": {"tries": 3}}');
SELECT refused_keys('{"retry": {"attempts": 0}}');
SELECT refused_keys('{"retry": {"attempts": 1.5}}');
SELECT refused_keys('{"retry": {"attempts": 1e30}}');
SELECT refused_keys('{"undo_retry": {"delay": "0"}}');
SELECT refused_keys('{"undo_always": "true"}');
SELECT refused_keys('{"undo": null, "undo_always": true}');
SELECT refused_steps('{"name": "f", "function": "public.act", "undo": "public.act", "undo_always": true}');

-- Durations that PostgreSQL would read in a way of its own
SELECT refused_top('{"deadline": "1,5 hours"}');
SELECT refused_keys('{"timeout": "10"}');
SELECT refused_keys('{"retry": {"delay": "1:30"}}');
SELECT refused_steps('{"name": "a", "sleep": "1M"}');

-- Names that are not what they seem
SELECT refused_keys('{"undo": " refund "}');
SELECT refused_keys('{"queue": "payments\u00a0"}');
SELECT refused_keys('{"action": "charge\ncard"}');
SELECT refused_keys('{"queue": "$.input.psp"}');
SELECT refused_top('{"messages": {"en": {"undone": "Order $.id was refunded."}}}');
SELECT fails('22023', $$SELECT saga_define('bad ', '{"steps": [{"name": "a", "sleep": "1 s"}]}')$$);
SELECT refused(to_jsonb('{"steps": [{"name": "a", "sleep": "1 s"}]}'::text));

-- Paths
SELECT refused_keys('{"args": {"amount": " $.input.amount"}}');
SELECT refused_keys('{"when": true}');
SELECT refused_keys('{"when": "$.input.a >"}');
SELECT refused_keys('{"args": {"deep": [{"amount": "$.input..["}]}}');
SELECT refused_keys('{"args": {"label": "$5 off"}}');
SELECT refused_keys('{"args": "$.imput.amount"}');
SELECT refused_keys('{"args": "$.results.pay.id"}');
SELECT refused_steps('{"name": "p", "parallel": [{"name": "a", "wait": "1 s"}]}, {"name": "b", "sleep": "1 s", "when": "lax exists($.results.p.a)"}');
SELECT refused_steps('{"name": "h", "hold": "$.input.items"}, {"name": "c", "confirm": "h"}, {"name": "q", "queue": "q", "undo": null, "args": "$.results.h.id"}');
SELECT refused_steps('{"name": "a", "sleep": "1 s"}, {"name": "b", "sleep": "1 s", "when": "lax $.results.a.ok == true"}');
SELECT saga_define('ran', '{"steps": [{"name": "a", "sleep": "1 s"}, {"name": "b", "sleep": "1 s", "when": "lax exists($.results.a)"}]}');

-- The pivot
SELECT refused_steps('{"name": "pay", "queue": "q"}');
SELECT refused_steps('{"name": "f", "function": "public.act"}, {"name": "p", "queue": "q", "pivot": true}');
SELECT refused_keys('{"pivot": true}');
SELECT refused_steps('{"name": "p", "queue": "q", "pivot": true}, {"name": "mail", "queue": "q", "undo": "recall"}');
SELECT refused_steps('{"name": "p", "queue": "q", "pivot": true}, {"name": "p2", "queue": "q", "pivot": true}');

-- Holds
SELECT refused_steps('{"name": "h", "hold": "$.input.items"}');
SELECT refused_steps('{"name": "h", "hold": 1}, {"name": "c", "confirm": "h"}');
SELECT refused_steps('{"name": "h", "hold": "items["}, {"name": "c", "confirm": "h"}');
SELECT refused_steps('{"name": "c", "confirm": "h"}, {"name": "h", "hold": "$.input.items"}');
SELECT refused_steps('{"name": "h", "sleep": "1 s"}, {"name": "c", "confirm": "h"}');
SELECT refused_steps('{"name": "h", "hold": "$.input.items"}, {"name": "c", "confirm": "h"}, {"name": "d", "confirm": "h"}');
SELECT refused_steps('{"name": "h", "hold": "$.input.items"}, {"name": "c", "confirm": "h", "on_lost": "ignore"}');
SELECT refused_steps('{"name": "h", "hold": "$.input.items"}, {"name": "p", "queue": "q", "pivot": true}, {"name": "c", "confirm": "h"}');

-- Functions
SELECT refused_steps('{"name": "f", "function": "act", "undo": null}');
SELECT refused_steps('{"name": "f", "function": "public.missing", "undo": null}');
SELECT refused_steps('{"name": "f", "function": "public.act", "undo": "nowhere.act"}');
SELECT refused_steps('{"name": "f", "function": "public.wrong_result", "undo": null}');
SELECT refused_steps('{"name": "f", "function": "public.many_results", "undo": null}');
SELECT refused_steps('{"name": "f", "function": "public.act(1); SELECT 1", "undo": null}');

-- Waits that the deadline cannot cover
SELECT refused_steps('{"name": "deposit", "wait": "3 days"}');
SELECT refused_steps('{"name": "pause", "sleep": "3 days"}');
SELECT refused_steps('{"name": "a", "sleep": "15 hours"}, {"name": "b", "sleep": "15 hours"}');

-- Parallel
SELECT refused_steps('{"name": "p", "parallel": {}}');
SELECT refused_steps('{"name": "p", "parallel": []}');
SELECT refused_steps('{"name": "p", "parallel": [{"name": "q", "parallel": [{"name": "a", "sleep": "1 s"}]}]}');
SELECT refused_steps('{"name": "p", "pivot": true, "parallel": [{"name": "a", "sleep": "1 s"}]}');
SELECT refused_steps('{"name": "p", "parallel": [{"name": "a", "queue": "q", "pivot": true}]}');
SELECT refused_steps('{"name": "p", "parallel": [{"name": "p", "sleep": "1 s"}]}');

-- Nothing refused was stored.
SELECT count(*) FROM saga_definitions WHERE name = 'bad';

-- A version that an earlier release accepted. A deploy may give it again, or go back to it, but not copy its mistake.
INSERT INTO saga.definition (name, version, definition, defined_at, defined_by, search_path)
VALUES (' old', 1, '{"steps": [{"name": "a", "sleep": "10"}]}', now(), current_user, 'public');
SELECT saga_define(' old', '{"steps": [{"name": "a", "sleep": "10"}]}');
SELECT fails('SG005', $$SELECT saga_define(' old', '{"steps": [{"name": "b", "sleep": "10"}]}')$$);
SELECT saga_define(' old', '{"steps": [{"name": "a", "sleep": "10 minutes"}]}');
SELECT saga_define(' old', '{"steps": [{"name": "a", "sleep": "10"}]}');

-- Every key at once, at the edges of what is allowed.
SELECT saga_define('all', '{"deadline": "5 years", "on_undo_failure": "stop", "publish": "orders", "steps": [
    {"name": "h", "hold": "lax $.input.items", "ttl": "1 ms", "state": "HELD", "stale_after": "1 hour"},
    {"name": "p", "parallel": [
        {"name": "w", "wait": "3 years"}, {"name": "s", "sleep": "3 years"},
        {"name": "f", "function": "public.act", "undo": "public.act", "args": [], "retry": {}, "undo_retry": {}}]},
    {"name": "q", "queue": "결제", "action": "a", "lookup": "l", "undo": "u", "undo_lookup": "ul", "args": null,
     "timeout": "1 ms", "retry": {"attempts": 1, "delay": "1 ms", "max_delay": "1 ms"}, "undo_retry": {"attempts": 1},
     "pending_for": "1 day", "review_after": "1 day", "when": "$.input.a == 1", "pivot": false,
     "undo_always": true},
    {"name": "c", "confirm": "h", "on_lost": "review"},
    {"name": "a234567890123456789012345678901234567890", "function": "public.act", "pivot": true},
    {"name": "later", "wait": "5 years"}]}');
ROLLBACK;
