-- saga_summary, saga_choices and saga_note.
SET client_min_messages = warning;
SELECT * FROM no_plan();

SELECT FROM saga_restock('TEA', 100), saga_define('order', '{"steps": [
    {"name": "stock", "hold": "$.input.items", "ttl": "10 hours"},
    {"name": "payment", "queue": "payments", "undo": "refund", "args": {"amount": "$.input.amount"},
     "on_reject": {"wait": "10 hours"}},
    {"name": "sold", "confirm": "stock"},
    {"name": "shipping", "queue": "shipping", "pivot": true, "timeout": "1 hour", "args": {}},
    {"name": "capture", "queue": "captures", "args": {"id": "$.results.payment.id"}}]}');

-- Each move is "COMMAND OUTCOME", "COMMAND =RESOLUTION", "QUEUE claim" or "cancel".
CREATE FUNCTION play(id text, VARIADIC moves text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    move text;
    what text;
    how text;
BEGIN
    PERFORM saga_start('order', id, '{"amount": 100, "items": [{"sku": "TEA", "quantity": 1}]}');
    FOREACH move IN ARRAY moves LOOP
        what := split_part(move, ' ', 1);
        how := split_part(move, ' ', 2);
        CASE WHEN move = 'cancel' THEN PERFORM saga_cancel(id);
             WHEN how = 'claim' THEN PERFORM saga_claim(ARRAY[what], 100);
             WHEN how LIKE '=%' THEN PERFORM saga_resolve(id, what, substr(how, 2), 'checked');
             ELSE PERFORM saga_advance(id, what, how, CASE WHEN id <> 'lacking' THEN '{"id": 1}'::jsonb END);
        END CASE;
    END LOOP;
END $$;

CREATE FUNCTION summary(id text) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(step || ':' || effect, ' ') FROM saga_summary(id) WHERE step <> 'stock');

-- Those that work, with a < if they turn the saga back.
CREATE FUNCTION choices(id text, wanted text) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(concat(choice, ':', effect, CASE WHEN turns_back THEN '<' END), ' ')
        FROM saga_choices(id) WHERE works AND command = wanted);

CREATE FUNCTION cancel(id text) RETURNS text LANGUAGE sql
RETURN (SELECT concat(works, ':', effect) FROM saga_choices(id) WHERE choice = 'cancel');

CREATE TABLE story (id text, moves text[], summary text, cancel text, command text, choices text);
INSERT INTO story VALUES
    ('leased', '{payment succeeded, shipping claim}', 'payment:stands shipping:under_way', 't:waits',
     'shipping', 'retry:retries succeeded:counts_as_done'),
    ('waiting', '{payment succeeded, shipping claim, cancel}', 'payment:stands shipping:under_way', 'f:already_waiting', NULL, NULL),
    ('new', '{}', 'payment:under_way', 't:cancels',
     'payment', 'retry:retries succeeded:counts_as_done rejected:counts_as_failed<'),
    ('doubt', '{payment unknown}', 'payment:in_doubt', 't:cancels', NULL, NULL),
    ('pending', '{payment pending}', 'payment:pending', 't:cancels', NULL, NULL),
    ('declined', '{payment rejected}', 'payment:none', 't:cancels', NULL, NULL),
    ('refunding', '{payment succeeded, cancel}', 'payment:undoing shipping:none', 'f:already_turned_back',
     'payment.undo', 'retry:retries succeeded:counts_as_done rejected:counts_as_failed accept:writes_off'),
    ('refund_lost', '{payment succeeded, cancel, payment.undo unknown}', 'payment:undo_in_doubt shipping:none',
     'f:already_turned_back', NULL, NULL),
    ('refunded', '{payment succeeded, cancel, payment.undo succeeded}', 'payment:undone shipping:none',
     'f:already_turned_back', 'payment.undo', NULL),
    ('to_be_safe', '{payment unknown, cancel, payment.undo succeeded}', 'payment:none', 'f:already_turned_back', NULL, NULL),
    ('refused', '{payment succeeded, cancel, payment.undo rejected}', 'payment:undo_failed shipping:none',
     'f:already_turned_back', 'payment.undo', 'retry:retries succeeded:counts_as_done accept:writes_off'),
    ('written_off', '{payment succeeded, cancel, payment.undo =accept}', 'payment:written_off shipping:none',
     'f:already_turned_back', NULL, NULL),
    ('reversed', '{payment succeeded, payment reversed}', 'payment:taken_back shipping:under_way', 't:cancels',
     'payment', 'retry:does_again succeeded:overrules_reversal rejected:confirms_reversal< accept:accepts_reversal'),
    ('goodwill', '{payment succeeded, payment reversed, payment =succeeded}', 'payment:taken_back shipping:under_way',
     't:cancels', NULL, NULL),
    ('uncaptured', '{payment succeeded, shipping succeeded, capture rejected}', 'payment:stands shipping:stands capture:none',
     'f:too_late', 'capture', 'retry:retries succeeded:counts_as_done accept:goes_without'),
    ('given_away', '{payment succeeded, shipping succeeded, capture rejected, capture =accept}',
     'payment:stands shipping:stands capture:gone_without', 'f:too_late', NULL, NULL),
    ('left_open', '{payment succeeded, shipping succeeded, capture unknown, capture =accept}',
     'payment:stands shipping:stands capture:in_doubt', 'f:too_late', NULL, NULL),
    ('late', '{payment succeeded, cancel, shipping succeeded}', 'payment:undoing shipping:stands', 'f:already_turned_back',
     'shipping', 'succeeded:goes_forward rejected:counts_as_failed< accept:leaves_standing<'),
    ('stranger', '{capture succeeded}', 'payment:under_way capture:disputed', 't:cancels', 'capture', 'accept:closes_case'),
    ('lacking', '{payment succeeded, shipping succeeded}', 'payment:stands shipping:stands capture:none', 'f:too_late',
     'payment', 'succeeded:corrects_result');

SELECT FROM story, play(id, VARIADIC moves);
SELECT is(summary(id), summary, id || ': the summary') FROM story;
SELECT is(cancel(id), cancel, id || ': a cancel') FROM story;
SELECT is(choices(id, command), choices, id || ': the resolutions') FROM story WHERE command IS NOT NULL;

-- Makes the real call, and takes it back.
CREATE FUNCTION really(id text, command text, choice text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result saga_result;
BEGIN
    result := saga_resolve(id, command, choice, 'a try', CASE choice WHEN 'succeeded' THEN '{"id": 2}'::jsonb END);
    RAISE SQLSTATE 'TEST0';
EXCEPTION
    WHEN SQLSTATE 'TEST0' THEN RETURN result.disposition;
    WHEN SQLSTATE 'SG007' THEN RETURN 'refused';
END $$;

SELECT is_empty($$SELECT id, c.* FROM story, saga_choices(id) c, really(id, c.command, choice) answer
                  WHERE c.command IS NOT NULL AND effect <> 'changes_nothing'
                    AND answer <> CASE WHEN works THEN 'applied' ELSE 'refused' END$$,
                'saga_resolve takes what works, and refuses the rest');
SELECT alike(refusal, 'The last lease has not ended%', 'a claim that the saga has not yet seen counts')
FROM saga_choices('leased') WHERE choice = 'rejected';
SELECT is((SELECT string_agg(concat(choice, ':', works), ' ') FROM saga_choices(id) WHERE choice IN ('amend', 'migrate')),
          expected, id || ': amending and migrating')
FROM (VALUES ('new', 'amend:t migrate:t'), ('refunding', 'amend:f migrate:t'), ('refunded', 'amend:f migrate:f')) v (id, expected);
SELECT is_empty($$SELECT FROM saga_choices('nobody') UNION ALL SELECT FROM saga_summary('nobody')$$, 'no saga, no rows');

SELECT FROM saga_amend('declined', '{"amount": 70}');
SELECT is(data, '{"amount": 70}', 'a second try has its own payload')
FROM saga_summary('declined') s JOIN saga_data d ON (d.saga_id, d.version, d.kind) = ('declined', s.payload_version, 'payload')
WHERE step = 'payment';
SELECT FROM saga_claim('{payments}', 100) c,
            saga_advance(c.saga_id, c.command, 'succeeded', idempotency_key => regexp_replace(idempotency_key, '2$', '1'))
WHERE c.saga_id = 'declined';
SELECT is((effect, data)::text, ('disputed', '{"amount": 100}')::text, 'the first card that is charged after all has the first')
FROM saga_summary('declined') s JOIN saga_data d ON (d.saga_id, d.version, d.kind) = ('declined', s.payload_version, 'payload')
WHERE step = 'payment';

SELECT FROM saga_define('moved', '{"steps": [{"name": "mail", "queue": "mail", "pivot": true, "args": {"to": "kim"}}]}');
SELECT FROM saga_start('moved', 'moved', '{"items": [{"sku": "TEA", "quantity": 1}]}');
SELECT FROM saga_migrate('moved', saga_define('moved', '{"steps": [
    {"name": "stock", "hold": "$.input.items", "ttl": "10 hours"}, {"name": "sold", "confirm": "stock"}]}'), 'stock first');
SELECT is((step, payload_version)::text, '(stock,)', 'a hold has no payload, though an earlier step in its place had')
FROM saga_summary('moved');

SELECT FROM saga_define('split', '{"steps": [{"name": "both", "parallel": [
    {"name": "a", "queue": "mail", "undo": "recall", "args": {}}, {"name": "b", "queue": "mail", "undo": "recall", "args": {}}]}]}');
SELECT FROM saga_start('split', 'split');
SELECT FROM saga_migrate('split', saga_define('split', '{"steps": [
    {"name": "c", "queue": "mail", "undo": "recall"}, {"name": "d", "queue": "mail", "undo": "recall"}]}'), 'one by one');
SELECT FROM saga_advance('split', 'd', 'succeeded');
SELECT is((effect, payload_version)::text, '(disputed,)', 'nor has a step that was never reached')
FROM saga_summary('split') WHERE step = 'd';

CREATE TABLE earlier AS SELECT * FROM saga_instances WHERE saga_id = 'refunded';
SELECT is(saga_note('refunded', 'the buyer has the money'), version + 1, 'a note is a version') FROM earlier;
SELECT results_eq($$SELECT event, state, data #>> '{}' FROM saga_history JOIN saga_data USING (saga_id, version)
                    WHERE saga_id = 'refunded' AND kind = 'note'$$,
                  $$VALUES ('noted', 'CANCELLED', 'the buyer has the money')$$, 'and changes nothing else');
SELECT throws_ok($$SELECT saga_note('refunded', ' ')$$, '22023', 'note must not be empty');
SELECT throws_ok($$SELECT saga_note('nobody', 'hello')$$, 'SG001');

ALTER TABLE saga.saga DISABLE TRIGGER ALL;
UPDATE saga.saga SET steps = '\xffffff' WHERE saga_id = 'refused';
SELECT is_empty($$SELECT FROM saga_choices('refused')$$, 'a damaged saga has no choices, and fails no list of cases');
SELECT throws_ok($$SELECT FROM saga_summary('refused')$$, 'XX001');

SELECT * FROM finish();
