-- To judge many busy queues takes no more than it does to judge each alone.
SET client_min_messages = warning;
SELECT * FROM no_plan();

\ir include/ticks.sql

CREATE FUNCTION tenant(name text, later text, rests boolean DEFAULT false) RETURNS int LANGUAGE sql
RETURN saga_define(name, jsonb_build_object('deadline', '60 seconds', 'steps',
    jsonb_build_array(jsonb_build_object('name', 'a', 'queue', name, 'undo', 'refund', 'timeout', '5 seconds'))
    || CASE WHEN rests THEN '[{"name": "review", "wait": "5 seconds"}]' ELSE '[]' END::jsonb
    || jsonb_build_object('name', 'b', 'queue', later, 'undo', 'recall', 'timeout', '5 seconds')));
CREATE FUNCTION named(prefix text, count int) RETURNS text[] LANGUAGE sql
RETURN ARRAY(SELECT prefix || n FROM generate_series(1, count) n);
CREATE FUNCTION exchanged(queues text[], room int) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(*) FROM saga_exchange(queues, array_fill(room, ARRAY[cardinality(queues)]), 'w'));

-- Each at a time of its own, as on a running clock.
CREATE FUNCTION place_apart(definition text, count int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..count LOOP
        CALL elapse('10 microseconds');
        PERFORM place(definition, 1);
    END LOOP;
    RETURN count;
END $$;

CREATE VIEW reads AS
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) AS rows FROM pg_class
WHERE relnamespace = 'saga'::regnamespace AND relname ~ '^(outbox|between_calls|step|definition)';

-- Each tenant has an order in a call or a review, and one that waits.
CREATE FUNCTION reads_a_queue(prefix text, count int) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    queues text[] := named(prefix, count);
    before numeric;
BEGIN
    PERFORM tenant(q, q || '_later', true), place_apart(q, 3) FROM unnest(queues) q;
    PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim(queues, count);
    PERFORM saga_claim(queues, count);
    PERFORM tenant(prefix, 'empties_the_caches');
    before := (TABLE reads);
    PERFORM exchanged(queues, 1);
    RETURN ((TABLE reads) - before) / count;
END $$;
SELECT cmp_ok(n, '<', 300.0, 'of 300 queues, none costs a read for each of the others: ' || round(n)) FROM reads_a_queue('many', 300) n;
CALL elapse('1 hour');

-- An unmeasured queue is trusted with 32 sagas, wherever they are and whoever sent them.
SELECT count(tenant(q, q || '_later', true)), sum(place_apart(q, 40)) FROM unnest(named('own', 20)) q;
SELECT exchanged(named('own', 20), 10);
SELECT count(saga_advance(saga_id, 'a', 'succeeded')) FROM saga.outbox WHERE lane = '' AND saga_id LIKE 'own%';
SELECT exchanged(named('own', 20), 10);
SELECT count(tenant(q, 'shared')), sum(place_apart(q, 3)) FROM unnest(named('sharing', 40)) q;
SELECT ok(n BETWEEN 20 * 12 AND 20 * 13, 'those in calls and in reviews are counted for every queue: ' || n)
FROM exchanged(named('own', 20), 99) n;
SELECT ok(n BETWEEN 32 AND 33, 'and so are those that the same exchange has just leased: ' || n)
FROM exchanged(named('sharing', 40), 1) n;

-- A session learns the later queues at its first claim.
CREATE FUNCTION reads_a_step(name text, count int) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    before numeric;
BEGIN
    PERFORM saga_define(name, jsonb_build_object('steps', (
        SELECT jsonb_agg(jsonb_build_object('name', step, 'queue', name, 'undo', 'undo')) FROM unnest(named('step', count)) step)));
    PERFORM place(name, 1);
    before := (TABLE reads);
    PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim(ARRAY[name]);
    PERFORM saga_claim(ARRAY[name]);
    RETURN ((TABLE reads) - before) / count;
END $$;
SELECT cmp_ok(n, '<', 30.0, 'of 200 steps, none costs a read for each of the others: ' || round(n)) FROM reads_a_step('long', 200) n;

SELECT * FROM finish();
