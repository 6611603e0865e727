-- Values as people type them and as drivers send them are read as they were meant, or refused with the cause.
SET client_min_messages = error;
SELECT no_plan();

-- "ok", or the message of the error.
CREATE FUNCTION outcome_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    RETURN sqlstate || ' ' || sqlerrm;
END $$;

CREATE FUNCTION with_keys(keys jsonb, top jsonb = '{}') RETURNS text LANGUAGE sql
RETURN outcome_of(format($$SELECT saga_define('tried', %L)$$, top || jsonb_build_object('steps', jsonb_build_array(
    '{"name": "pay", "queue": "q", "undo": "refund"}' || keys))));

CREATE FUNCTION report(keys jsonb) RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(' ', disposition, reason) FROM saga_advance_many(jsonb_build_array(keys)));

-- Durations

CREATE FUNCTION deadline_of(duration text) RETURNS numeric LANGUAGE sql AS $$
    SELECT saga_define('timed', jsonb_build_object('deadline', duration,
                                                   'steps', '[{"name": "a", "queue": "timed", "undo": null}]'::jsonb));
    SELECT saga_start('timed', duration);
    SELECT extract(epoch FROM deadline - started_at) FROM saga_instances WHERE saga_id = duration;
$$;
SELECT is(deadline_of(duration), seconds, format('"%s" is %s seconds', duration, seconds))
FROM (VALUES ('90 seconds', 90), ('1.5 hours', 5400), ('.5 h', 1800), ('1h30m', 5400), ('1 hour, 30 minutes', 5400),
             (' 10 Minutes ', 600), ('250ms', 0.25), ('+2 min', 120), ('2 weeks', 1209600), ('PT1H30M', 5400),
             ('P1DT0.5S', 86400.5), ('01:30:00', 5400), ('1 day 02:00:00.5', 93600.5), ('1 day -02:00:00', 79200),
             ('@ 1 hour 30 mins', 5400), ('1 2:00:00', 93600)) clear (duration, seconds);

SELECT matches(with_keys(jsonb_build_object('timeout', duration)), '^SG005 .*' || cause, format('"%s" is refused', duration))
FROM (VALUES ('1,5 hours', 'comma'), ('1,000 hours', 'comma'), ('1,000 seconds', 'not a duration'), ('10', 'no unit'),
             ('1.5', 'no unit'), ('1 hour 30', 'no unit'), ('1h30', 'no unit'), ('1 5 hours', 'no unit'),
             ('1 000 hours', 'no unit'), ('1, 5 hours', 'no unit'), ('1-2', 'no unit'), ('PT10', 'no unit'), ('P1', 'no unit'),
             ('10:30', 'minutes and seconds'), ('10:30.5', 'minutes and seconds'), ('1M', 'minutes or months'),
             ('~5 minutes', 'more than numbers'), ('< 5 minutes', 'more than numbers'),
             ('-1 hour 2 days', 'minus'), ('2 hours - 30 minutes', 'more than numbers'),
             ('02:00:00 1.5 days', 'follows'), ('1/2 hour', 'duration'), ('10분', 'duration')) unclear (duration, cause);

SELECT matches(with_keys(keys), 'not a clear duration', 'so in ' || keys::text)
FROM unnest('{"{\"pending_for\": \"10\"}", "{\"review_after\": \"10\"}", "{\"stale_after\": \"10\"}",
              "{\"retry\": {\"max_delay\": \"10\"}}", "{\"undo_retry\": {\"delay\": \"10\"}}"}'::jsonb[]) keys;

-- Paths and names

SELECT matches(with_keys(jsonb_build_object('args', jsonb_build_object('deep', jsonb_build_array(text)))),
               '^SG005 .*looks like a path', format('"%s" is not sent as text', to_jsonb(text)))
FROM unnest(ARRAY[' $.input.amount', E'\t$.input.amount', U&'\00A0$.input.amount', U&'\200B$.imput.amount',
                  'LAX $.input.note', 'lax  $.input.note', 'lax$.input.note', ' strict $.id', '{{ $.input.amount }}',
                  'Order ${input.id}', 'Order $.id', '-$.input.amount', '($.input.a + $.input.b)',
                  'exists($."input".coupon)', '{"amount": "$.input.amount"}']) text;
SELECT is(with_keys('{"args": {"$.input.key": 1}}'), 'ok', 'a key is never a path');
SELECT is(with_keys(jsonb_build_object('args', jsonb_build_object('$ref', text))), 'ok', format('"%s" is text', text))
FROM unnest(ARRAY[' $5 off', 'US$', 'Prices are in $.', 'input.csv', ' padded ', 'a $identifier', 'relax $5']) text;

SELECT matches(with_keys(jsonb_build_object(key, text)), format('^SG005 .*key "%s".*%s', key, cause), key || ' ' || to_jsonb(text)::text)
FROM unnest('{queue, action, lookup, undo, undo_lookup, state}'::text[]) key,
     (VALUES ('$.input.psp', 'has a path'), ('lax $.input.psp', 'has a path'), ('pay_$.input.psp', 'has a path'),
             (' x', 'begins with a space'), (E'x\r', 'U.000D'), (U&'x\3000', 'U.3000'), (U&'\FEFFx', 'U.FEFF')) names (text, cause);
SELECT matches(with_keys('{}', top), '^SG005 .*(space|has a path)', top::text)
FROM (VALUES ('{"publish": "orders "}'::jsonb), ('{"dead_letter": "$.input.topic"}'), ('{"messages": {"en ": {}}}')) tops (top);
SELECT is(with_keys('{"queue": "결제 대기", "action": "$default", "retry": {"attempts": "3"}}'), 'ok', 'other names are free');

-- A version that was stored before these rules means what it did.

INSERT INTO saga.definition (name, version, definition, defined_at, defined_by, search_path)
VALUES ('old', 1, '{"deadline": "1,5 hours", "steps": [{"name": "pay", "queue": "$.input.psp", "action": " charge ",
                    "undo": null, "args": [" $.input.amount"]}]}', now(), current_user, 'public');
SELECT saga_start('old', 'old', '{"psp": "toss", "amount": 5}');
SELECT is(deadline - started_at, '29 hours', 'a stored duration keeps its meaning') FROM saga_instances WHERE saga_id = 'old';
SELECT is(ARRAY(SELECT action || payload::text FROM saga_claim('{$.input.psp}')), ARRAY[' charge [" $.input.amount"]'], 'and so does text');
SELECT is(status, 'COMPLETED', 'it can be simulated') FROM saga_simulate('old', 0);

-- JSON that was encoded twice

SELECT saga_define('review', '{"steps": [
    {"name": "score", "queue": "risk", "undo": null},
    {"name": "by_input", "wait": "1 hour", "when": "lax exists($.input.order.review)"},
    {"name": "by_item", "wait": "1 hour", "when": "lax exists($.input.items[*] ? (@.hazard == true))"},
    {"name": "by_result", "wait": "1 hour", "when": "lax exists($.results.score.review)"},
    {"name": "pay", "queue": "pay", "pivot": true, "args": {"note": "lax $.input.note"}}]}');
SELECT saga_define('plain', '{"steps": [{"name": "a", "queue": "plain", "undo": null}]}');
CREATE FUNCTION twice(once text) RETURNS jsonb LANGUAGE sql RETURN to_jsonb(once);
CREATE FUNCTION started(definition text, input jsonb) RETURNS text LANGUAGE sql
RETURN outcome_of(format('SELECT saga_start(%L, %L, %L)', definition, md5(definition || input::text), input));

SELECT matches(started(definition, input), '^SG006 .*encoded twice', format('%s refuses %s', definition, input))
FROM (VALUES ('review', twice('{"order": {"review": true}}')), ('plain', twice(' [1]')),
             ('plain', twice(twice('{"a": 1}')::text)),
             ('review', jsonb_build_object('order', twice('{"review": true}'))),
             ('review', jsonb_build_object('items', twice('[{"hazard": true}]'))),
             ('review', jsonb_build_object('items', jsonb_build_array('{}'::jsonb, twice('{"hazard": true}'))))) bad (definition, input);
SELECT matches(started('review', '"[object Object]"'), '^SG006 .*the input is a string', 'and any string where keys are read');
SELECT is(started(definition, input), 'ok', format('%s takes %s', definition, input))
FROM (VALUES ('plain', '"order 17"'::jsonb), ('plain', '"{not json"'), ('plain', '17'),
             ('review', jsonb_build_object('note', '{"typed": "by a customer"}', 'order', 'none'))) good (definition, input);
CREATE TABLE paths AS SELECT path, saga_define(md5(path), jsonb_build_object('steps', jsonb_build_array(
    jsonb_build_object('name', 'review', 'wait', '1 hour', 'when', format('lax exists(%s)', path)))))
FROM unnest(ARRAY['$.input.o ? (@.risk.high == true)', '$.input.o ? (@.n == 1).risk.high', '$ ? (@.input.o.risk.high == true)',
                  '$.input ? (exists(@.o ? (@.n > 0) ? ((@.n + 1) * 2 > 0 && @.risk.high == true)))',
                  '$.input.o ? (exists($.input ? (@.n == 1)) || @.risk.high == true)',
                  '$.input.o[$.input.o.n - 1].risk.high', '$.input.* ? (@.risk.high == true)', '$.input.**.high']) path;
SELECT matches(started(md5(path), jsonb_build_object('o', jsonb_build_object('n', 1, 'risk', twice('{"high": true}')))),
               '^SG006 .*encoded twice', path || ' reads into it') FROM paths;
SELECT is(started(md5(path), '{"o": {"n": 1, "risk": {"high": true}}}'), 'ok', path || ' takes the object') FROM paths;
SELECT saga_define('filter', '{"steps": [{"name": "review", "wait": "1 hour",
    "when": "lax exists($.input ? (@.note == \"@.note.a\" || exists(@.o ? (@.note.a == 1))))"}]}');
SELECT is(started('filter', jsonb_build_object('note', twice('{"a": 1}'))), 'ok', 'a filter may compare such a string');
SELECT matches(reason, 'encoded twice', 'a batch gives the cause')
FROM saga_start_many(jsonb_build_array(jsonb_build_object('definition', 'plain', 'saga_id', 'x', 'input', twice('{}'))));

SELECT saga_start('review', 'r');
SELECT is(disposition || ' ' || status, 'applied NEEDS_REVIEW', 'a success is kept whatever its result, but skips no review')
FROM saga_advance('r', 'score', 'succeeded', twice('{"review": true}'));
SELECT matches(data::text, 'encoded twice', 'the case says why') FROM saga_data WHERE saga_id = 'r' AND kind = 'error';
SELECT saga_resolve('r', 'score', 'succeeded', 'decoded', '{"review": true}');
SELECT saga_resolve('r', 'by_result', 'retry', 'decoded');
SELECT is(count(*), 0::bigint, 'with the result corrected, the payment waits') FROM saga_claim('{pay}');
SELECT is(disposition, 'applied', 'for the review') FROM saga_advance('r', 'by_result', 'succeeded');

SELECT matches(outcome_of('SELECT ' || call), 'must be .*, not a string of JSON that was encoded twice', call)
FROM unnest(ARRAY[$$saga_define('d', twice('{"steps": []}'))$$, $$saga_start_many(twice('[]'))$$,
                  $$saga_advance_many(twice('[]'))$$, $$saga_hold('h', twice('[{"sku": "A", "quantity": 1}]'))$$,
                  $$saga_emit('t', 'k', '{}', twice('{}'))$$, $$saga_effect_begin(twice('{}'))$$]) call;
SELECT matches(report(twice('{"saga_id": "r"}')), '^invalid .*encoded twice', 'an element of a batch');

SELECT saga_emit('t', 'k', twice('{"a": 1}')), saga_start('timed', 'm', '{}', twice('{"a": 1}'));
SELECT is(ARRAY(SELECT payload FROM saga_claim_events('{t}')) || ARRAY(SELECT meta FROM saga_claim('{timed}', 100) WHERE saga_id = 'm'),
          ARRAY[twice('{"a": 1}'), twice('{"a": 1}')], 'what no path reads is passed on as it came');

-- Numbers and ids

SELECT saga_define('numbers', '{"steps": [{"name": "a", "queue": "numbers", "undo": null, "timeout": "1 hour"}]}');
SELECT is(array_agg(coalesce(saga_id, reason)), ARRAY['17', '18', '19', 'saga_id must be a string, not a number that a driver may have rounded'],
          'a whole number is an id, unless it may have lost digits')
FROM saga_start_many('[{"definition": "numbers", "saga_id": 17}, {"definition": "numbers", "saga_id": 18.0},
                       {"definition": "numbers", "saga_id": "19"}, {"definition": "numbers", "saga_id": 9007199254740992}]');
SELECT count(*) FROM saga_claim('{numbers}', 3) \gset

SELECT matches(report('{"saga_id": 17, "command": "a", "outcome": "retry", "attempt": 1}'::jsonb || keys), '^invalid ' || cause, keys::text)
FROM (VALUES ('{"attempt": "1x"}'::jsonb, 'attempt must be a whole number, not a string'), ('{"attempt": ""}', 'attempt must'),
             ('{"attempt": "1.5"}', 'attempt must'), ('{"attempt": "99999999999999999999"}', 'attempt must'),
             ('{"attempt": true}', '.*not a boolean'), ('{"command": ["a"]}', 'command must be a string, not an array'),
             ('{"retry_after": "10"}', '.*no unit'), ('{"retry_after": "1,5 hours"}', '.*comma'),
             ('{"retry_after": 30}', '.*not a number'), ('{"retry_after": {"seconds": 30}}', '.*not an object')) bad (keys, cause);
SELECT is(report('{"saga_id": 17, "command": "a", "outcome": "retry", "attempt": "1", "retry_after": "0"}'), 'applied',
          'an attempt as a driver gives a bigint, and a delay of zero');
SELECT is(report('{"saga_id": 18, "command": "a", "outcome": "succeeded", "attempt": "1", "event_id": 5, "retry_after": "10"}'),
          'applied', 'an unclear delay does not turn a success away');
SELECT is(event_id, '5', 'whose event id was a number') FROM saga_inbox WHERE saga_id = '18';

SELECT saga_restock('123', 5);
SELECT saga_hold('h', '[{"sku": 123, "quantity": "2"}]');
SELECT is(reserved, 2::bigint, 'a quantity as a string, and a SKU as a number') FROM saga_stock;

CREATE FUNCTION delivery(attempt text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('effect_id', 'e', 'idempotency_key', 'k', 'mode', 'execute', 'undo', false, 'attempt', attempt);
SELECT saga_effect_begin(delivery('10') || '{"mode": "lookup"}');
SELECT is(result ->> 'reason', 'superseded', 'a participant compares such attempts as numbers') FROM saga_effect_begin(delivery('9'));
SELECT matches(outcome_of($$SELECT saga_effect_begin(delivery('1') || '{"undo": "false"}')$$), 'true or false, not a string',
               'and names a wrong type');
SELECT matches(outcome_of($$SELECT saga_effect_end(delivery('1'), 'error')$$), '^22023 unknown outcome', 'and has no outcome "error"');

SELECT * FROM finish();
