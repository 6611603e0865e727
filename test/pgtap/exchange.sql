-- saga_exchange and saga_start_each.
SET client_min_messages = warning;
SET saga.clock_stopped = on;
SELECT plan(52);

CREATE FUNCTION tick(duration interval = '1 second') RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('saga.time_shift', (current_setting('saga.time_shift')::interval + duration)::text, false);
END $$;

CREATE FUNCTION brief(r saga_exchange_row) RETURNS text LANGUAGE sql
RETURN CASE WHEN r.report IS NULL THEN format('%s/%s#%s', r.saga_id, r.command, r.attempt) ELSE r.disposition END;

-- Reports a success for each "id/command", a second later.
CREATE FUNCTION exchange(queues text[], counts int[], VARIADIC done text[] = '{}') RETURNS text LANGUAGE sql AS $$
    SELECT tick();
    SELECT coalesce(string_agg(brief(r), ' '), '')
    FROM saga_exchange(queues, counts, 'w', ARRAY(SELECT split_part(d, '/', 1) FROM unnest(done) d),
                       ARRAY(SELECT split_part(d, '/', 2) FROM unnest(done) d),
                       ARRAY(SELECT 'succeeded' FROM unnest(done))) r
$$;

CREATE FUNCTION start(definition text, VARIADIC ids text[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT tick();
    SELECT disposition FROM saga_start_each(definition, ids) WHERE disposition <> 'applied'
$$;

CREATE FUNCTION outbox_updates() RETURNS bigint LANGUAGE sql RETURN pg_stat_get_xact_tuples_updated('saga.outbox'::regclass);

CREATE FUNCTION updates_for(queues text[], counts int[], VARIADIC done text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := outbox_updates();
    answer text := exchange(queues, counts, VARIADIC done);
BEGIN
    RETURN answer || ', ' || outbox_updates() - before || ' writes';
END $$;

CREATE FUNCTION define(name text, VARIADIC queues text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM saga_define(name, jsonb_build_object('steps', jsonb_agg(jsonb_build_object(
        'name', chr(96 + n::int), 'queue', queue, 'undo', 'undo', 'timeout', '1 hour') ORDER BY n)))
    FROM unnest(queues) WITH ORDINALITY AS q (queue, n);
END $$;

-- Starts
SELECT saga_define('shop', '{"steps": [
    {"name": "pay", "queue": "pay", "undo": "refund", "timeout": "1 hour"},
    {"name": "ship", "queue": "ship", "undo": null, "args": {"to": "$.input.to"}, "timeout": "2 hours"}]}') \gset
SELECT results_eq($$SELECT saga_id, disposition, reason
                    FROM saga_start_each('shop', '{o2,o1,NULL,o3,o1,o1,o4}',
                        ARRAY['{"to": "B"}', '{"to": "A"}', '{}', '{}', '{"to": "A"}', '{"to": "Z"}', NULL]::jsonb[],
                        ARRAY[NULL, '{"trace": 1}', NULL, NULL, 'null', NULL, NULL]::jsonb[])
                    WHERE saga_id IS DISTINCT FROM 'o3'$$,
                  $$VALUES ('o2', 'applied', NULL), ('o1', 'applied', NULL), (NULL, 'invalid', 'saga_id must not be null'),
                           ('o1', 'duplicate', NULL), ('o1', 'invalid', 'saga "o1" already exists'),
                           ('o4', 'invalid', 'input must not be null')$$,
                  'each start is answered in its place, and a bad one fails alone');
SELECT is(ARRAY(SELECT saga_id FROM saga_instances ORDER BY 1), '{o1,o2}', 'an input that lacks a path starts nothing');
SELECT is_empty($$SELECT * FROM saga_start_each('shop', NULL)$$, 'array_agg of no rows starts nothing');
SELECT throws_ok($$SELECT saga_start_each('shop', '{a,b}', '{"{}"}')$$, '22023',
                 'saga_ids and inputs must have the same length');
SELECT throws_ok($$SELECT saga_start_each('shop', '{{a},{b}}')$$, '22023', 'saga_ids must have one dimension');
SELECT throws_ok($$SELECT saga_start_each('shop', array_fill('a'::text, '{10001}'))$$, '54000',
                 'the number of saga_ids is too high');
SELECT is(disposition, 'invalid', 'an unknown definition') FROM saga_start_each('nope', '{n1}');

-- A command that is leased as it is made is the one that a claim would give.
SELECT is(exchange('{pay}', '{5}'), 'o1/pay#1 o2/pay#1', 'with no reports it claims');
BEGIN;
SELECT to_jsonb(r) - '{report,disposition,status,state,reason}'::text[] AS born
FROM saga_exchange('{ship}', '{1}', 'w', '{o1}', '{pay}', '{succeeded}', '{"{}"}', '{1}') r WHERE report IS NULL \gset
SELECT to_jsonb(o) AS stored FROM saga.outbox o WHERE saga_id = 'o1' \gset
ROLLBACK;
SELECT saga_advance('o1', 'pay', 'succeeded', '{}', 1) \gset
SELECT is(to_jsonb(c), :'born', 'the same command') FROM saga_claim('{ship}', 1, 'w') c;
SELECT is(to_jsonb(o), :'stored', 'the same lease') FROM saga.outbox o WHERE saga_id = 'o1';
SELECT ok(:'born'::jsonb @> '{"payload": {"to": "A"}, "meta": {"trace": 1}, "attempt": 1}', 'with its payload and meta');
SELECT is(updates_for('{pay,ship}', '{1,1}', 'o2/pay'), 'applied o2/ship#1, 1 writes', 'it takes one write');
SELECT is(exchange('{ship}', '{9}'), '', 'nobody else gets it');
SELECT results_eq($$SELECT report, disposition, status, saga_id, command, version, attempt
                    FROM saga_exchange(NULL, NULL, NULL, '{o2,o2}', '{ship,ship}', '{succeeded,succeeded}')$$,
                  $$VALUES (1, 'applied', 'COMPLETED', 'o2', 'ship', 3::bigint, NULL::bigint),
                           (2, 'duplicate', 'COMPLETED', 'o2', 'ship', 3, NULL)$$, 'with no queues it reports');
SELECT is(worker, 'w', 'history names the worker') FROM saga.history WHERE saga_id = 'o2' AND version = 3;

SELECT define('lost', 'lost', 'lost'), start('lost', 'l1');
SELECT is(exchange('{lost}', '{1}', 'l1/a'), 'applied l1/b#1', 'a report may come before any claim');
SELECT tick('61 minutes');
SELECT saga_sweep() \gset
SELECT tick('1 minute');
SELECT is(exchange('{lost}', '{1}'), 'l1/b#2', 'such a lease runs out like any other');

-- Room
SELECT define('two', 'q', 'r'), start('two', 't1', 't2', 't3', 't4', 't5');
SELECT is(exchange('{q,r}', '{4,0}'), 't1/a#1 t2/a#1 t3/a#1 t4/a#1', 'no more than the room');
SELECT is(exchange('{q,r}', '{0,1}', 't1/a', 't2/a'), 'applied applied t1/b#1', 'each queue has its own');
SELECT is(exchange('{q}', '{0}', 't3/a'), 'applied', 'a queue that is not named gets its command');
SELECT is(exchange('{r}', '{2}', 't4/a'), 'applied t2/b#1 t3/b#1', 'those that wait go first');
SELECT is(exchange('{r}', '{2}', 't5/a'), 'applied t5/b#1 t4/b#1', 'and the new one has what is left');

SELECT define('same', 's', 's', 's'), start('same', 's1', 's2');
SELECT is(exchange('{s}', '{1}'), 's1/a#1', 'one of two begins');
SELECT is(exchange('{s}', '{1}', 's1/a'), 'applied s1/b#1', 'a saga that has begun goes before a first call');
SELECT is(exchange('{s}', '{2}', 's1/b'), 'applied s1/c#1 s2/a#1', 'which gets the room that is left');
SELECT is(count(*), 0::bigint, 'a retry waits for its delay')
FROM saga_exchange('{s}', '{5}', 'w', '{s1}', '{c}', '{retry}', attempts => '{1}', retry_afters => '{10 seconds}') WHERE report IS NULL;
SELECT tick('1 minute');
SELECT is(exchange('{s}', '{5}'), 's1/c#2', 'and then comes');
SELECT is(string_agg(brief(r), ' '), 'applied s1/b.undo#1', 'an undo is leased as it is made')
FROM saga_exchange('{s}', '{5}', 'w', '{s1}', '{c}', '{rejected}') r;

-- Pauses
SELECT define('paused', 'p', 'p'), start('paused', 'p1', 'p2');
SELECT saga_pause('p') \gset
SELECT is(exchange('{p}', '{5}', 'p1/a'), 'applied', 'a paused queue gives nothing');
SELECT saga_resume('p') \gset
SELECT saga_deactivate('a drill') \gset
SELECT is(exchange('{p}', '{5}', 'p2/a'), 'applied', 'nor does an inactive database');
SELECT saga_activate('over') \gset
SELECT is((SELECT count(*) FROM saga_exchange('{p}', '{5}')), 2::bigint, 'the commands wait');

-- What runs after the outbox is written may withdraw a command.
CREATE TABLE bookings (id text PRIMARY KEY, state text);
SELECT define('booking', 'b', 'b');
SELECT saga_attach('bookings', 'booking', id_column => 'id', state_column => 'state', start_on_insert => true) \gset
INSERT INTO bookings VALUES ('b1'), ('b2'), ('b3');
SELECT is(exchange('{b}', '{3}'), 'b1/a#1 b2/a#1 b3/a#1', 'attached rows begin');
SELECT is(updates_for('{b}', '{3}', 'b1/a'), 'applied b1/b#1, 1 writes', 'and take one write too');
SELECT saga_define('booking', '{"steps": [{"name": "a", "queue": "b", "undo": "u", "state": "PAID"},
                                          {"name": "b", "queue": "b", "undo": "u"}]}') \gset
INSERT INTO bookings VALUES ('fraud'), ('honest'), ('refusing');
CREATE FUNCTION screen() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM saga_cancel(new.id); RETURN NULL; END $$;
CREATE TRIGGER screen AFTER UPDATE ON bookings FOR EACH ROW WHEN (new.state = 'PAID' AND new.id = 'fraud')
EXECUTE FUNCTION screen();
ALTER TABLE bookings ADD CHECK (id <> 'refusing' OR state <> 'PAID');
SELECT is(exchange('{b}', '{3}'), 'fraud/a#1 honest/a#1 refusing/a#1', 'three more begin');
BEGIN;
SELECT is(exchange('{b}', '{3}', 'honest/a', 'refusing/a'), 'applied refused honest/b#1',
          'a row that refuses its state fails alone, and its command is not given');
ROLLBACK;
SELECT is(exchange('{b}', '{3}', 'fraud/a', 'honest/a'), 'applied applied fraud/a.undo#1 honest/b#1',
          'a saga that a trigger cancels does not go on to its next step');

SELECT define('part', 'f', 'f');
SELECT saga_define('whole', '{"steps": [{"name": "parts", "saga": "part", "each": "$.input.parts"}]}') \gset
SELECT saga_start('whole', 'w', '{"parts": [{}, {}]}') \gset
SELECT array_agg(saga_id ORDER BY saga_id) AS children FROM saga_exchange('{f}', '{2}') \gset
SELECT is(array_agg(command), '{a.undo}', 'nor does a child whose sibling has failed')
FROM saga_exchange('{f}', '{9}', 'w', :'children', '{a,a}', '{succeeded,rejected}') WHERE report IS NULL;

-- Bad input
SELECT define('bad', 'x', 'x'), start('bad', 'x1', 'x2');
SELECT results_eq($$SELECT disposition, reason FROM saga_exchange(NULL, NULL, NULL,
                        '{NULL,x1,x1,x1,x1,gone,x2}', '{a,nope,a,a,a,a,a}',
                        '{succeeded,succeeded,NULL,succeeded,retry,succeeded,succeeded}',
                        attempts => '{NULL,NULL,NULL,0,NULL,NULL,NULL}',
                        retry_afters => '{NULL,NULL,NULL,NULL,soon,NULL,soon}')$$,
                  $$VALUES ('invalid', 'saga_id must not be null'), ('invalid', 'saga "x1" has no command "nope"'),
                           ('invalid', 'outcome must not be null'), ('invalid', 'attempt must be at least 1'),
                           ('invalid', 'retry_after is not a duration: "soon"'),
                           ('invalid', 'saga "gone" does not exist'), ('applied', NULL)$$, 'a bad report fails alone');
SELECT is(string_agg(disposition, ' '), 'applied duplicate', 'an event id counts once')
FROM saga_exchange(NULL, NULL, NULL, '{x1,x1}', '{a,a}', '{pending,pending}', '{"null",NULL}', event_ids => '{e,e}');
SELECT is(data, NULL, 'a JSON null is no result') FROM saga.history WHERE saga_id = 'x1' AND version = 2;
SELECT is(disposition, 'applied', 'an array may begin at any index')
FROM saga_exchange('[0:0]={x}', '[5:5]={0}', NULL, '[2:2]={x1}', '{a}', '{succeeded}');
SELECT throws_ok($$SELECT saga_exchange('{x,y}', '{1}')$$, '22023', 'queues and max_counts must have the same length');
SELECT throws_ok($$SELECT saga_exchange('{x}', NULL)$$, '22004', 'an element of max_counts must not be null');
SELECT throws_ok($$SELECT saga_exchange('{x}', '{-1}')$$, '22023', 'an element of max_counts must not be negative');
SELECT throws_ok($$SELECT saga_exchange('{x,y}', '{10000,1}')$$, '54000', 'the sum of max_counts is too high');
SELECT throws_ok($$SELECT saga_exchange('{x,x}', '{1,1}')$$, '22023', 'queues names "x" twice');
SELECT throws_ok($$SELECT saga_exchange('{NULL}', '{1}')$$, '22004', 'an element of queues must not be null');
SELECT throws_ok($$SELECT saga_exchange(NULL, NULL, NULL, '{x1}', '{a,b}')$$, '22023',
                 'saga_ids and commands must have the same length');
SELECT throws_ok($$SELECT saga_exchange(NULL, NULL, NULL, NULL, '{a}', '{succeeded}')$$, '22023',
                 'saga_ids and commands must have the same length', 'reports without their ids are not dropped');

-- A worker with little room, and new sagas all the while.
SELECT define('long', 'm', 'n', 'm', 'm', 'n');
CREATE TABLE given (round int, LIKE saga_exchange_row);
CREATE TABLE passed_over (round int);
DO $$
DECLARE
    room int[];
BEGIN
    PERFORM setseed(0.18);
    FOR this IN 1..400 LOOP
        PERFORM start('long', VARIADIC ARRAY(SELECT format('g%s-%s', this, n) FROM generate_series(1, 2) n WHERE this <= 100));
        room := ARRAY[floor(random() * 7), floor(random() * 5)];
        INSERT INTO given
        SELECT this, e.* FROM (SELECT array_agg(saga_id) ids, array_agg(command) commands, array_agg('succeeded'::text) outcomes,
                                      array_agg(attempt) attempts FROM given WHERE round = this - 1) done,
             saga_exchange('{m,n}', room, 'w', ids, commands, outcomes, NULL, attempts) e
        WHERE report IS NULL;
        INSERT INTO passed_over
        SELECT this FROM saga.outbox waiting WHERE lane IN ('m', 'n')
        AND (room[array_position('{m,n}', lane)] <> (SELECT count(*) FROM given WHERE round = this AND queue = lane)
             OR EXISTS (SELECT FROM given JOIN saga_instances i USING (saga_id) WHERE round = this AND queue = waiting.lane
                        AND (command = 'a', i.updated_at) > (waiting.is_first_call, waiting.due_at)));
    END LOOP;
END $$;
SELECT is_empty('TABLE passed_over', 'no command waited while there was room, or while a later one went');
SELECT is(count(*), 200::bigint, 'all completed') FROM saga_instances WHERE definition = 'long' AND status = 'COMPLETED';
SELECT is(count(*), 1000::bigint, 'each command was given once') FROM given;

SELECT finish();
