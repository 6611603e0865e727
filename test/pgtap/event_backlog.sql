-- An event claim passes over a blocked key's backlog, and still gives exactly the oldest free events.
SET client_min_messages = warning;
SELECT no_plan();
ALTER TABLE saga.event SET (autovacuum_enabled = false);

CREATE FUNCTION buffers_of(statement text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ' || statement INTO plan;
    RETURN (plan #> '{0,Plan,Shared Hit Blocks}')::int + (plan #> '{0,Plan,Shared Read Blocks}')::int;
END $$;

CREATE FUNCTION emit(topic text, keys int, events int, prefix text = 'k') RETURNS SETOF void LANGUAGE sql
AS $$ SELECT saga_emit(topic, prefix || n % keys, '{}') FROM generate_series(1, events) n OFFSET events $$;

-- What one claim of ten reads. Another topic has the plans made first.
CREATE TABLE claimed (key text);
CREATE FUNCTION claim_cost(topic text) RETURNS int LANGUAGE sql AS $$
    SELECT emit('warm', 1, 1);
    SELECT saga_ack_events(array_agg(id)) FROM saga_claim_events('{warm}');
    DELETE FROM claimed;
    SELECT buffers_of(format('INSERT INTO claimed SELECT key FROM saga_claim_events(ARRAY[%L], 10)', topic));
$$;

-- No lease runs out while the clock is set back.
CREATE FUNCTION block(topic text, keys int) RETURNS SETOF void LANGUAGE sql SET saga.time_shift = '1 day'
AS $$ SELECT NULL::void FROM saga_claim_events(ARRAY[topic], keys) OFFSET keys $$;

SELECT emit('small', 1, 100, 'hot'), emit('large', 1, 50000, 'hot');
SELECT block('small', 1), block('large', 1);
SELECT emit('small', 10, 10), emit('large', 10, 10);
SELECT claim_cost('small') AS small \gset
SELECT cmp_ok(claim_cost('large'), '<', :small + 30, 'a blocked backlog of 50,000 costs what one of 100 does');
SELECT is(count(*) FILTER (WHERE key LIKE 'k%'), 10::bigint, 'and the other keys are claimed') FROM claimed;
SELECT cmp_ok(claim_cost('large'), '<', 60, 'a claim that finds nothing is cheap too');

ANALYZE saga.event;
CREATE VIEW index_entries_read AS SELECT sum(idx_tup_read) AS entries FROM pg_stat_all_indexes WHERE relid = 'saga.event'::regclass;
SELECT FROM pg_stat_force_next_flush();
SELECT entries AS before FROM index_entries_read \gset
SELECT emit('large', 20000, 20000, 'many');
SELECT FROM pg_stat_force_next_flush();
SELECT ok(entries - :before BETWEEN 20000 AND 100000, 'a commit checks the order of 20,000 keys in linear time') FROM index_entries_read;
SELECT cmp_ok(claim_cost('large'), '<', :small + 60, 'with statistics, and 20,000 other keys waiting');

SELECT emit('mixed', 3, 30000, 'hot');
SELECT block('mixed', 2);
SELECT cmp_ok(claim_cost('mixed'), '<', :small + 100, 'two blocked keys among the events of a third');
SELECT is(array_agg(key), array_fill('hot0'::text, '{10}'), 'which fills the batch') FROM claimed;

SELECT emit('busy', 1000, 20000);
SELECT block('busy', 1);
SELECT cmp_ok(claim_cost('busy'), '<', :small + 60, 'many keys with a backlog are not all visited');

SELECT cmp_ok(buffers_of($$SELECT saga_emit('large', 'hot0', '{}')$$), '<', 60, 'emitting behind a backlog is cheap');

-- As a dump of 0.1.0 has them: with no mark, and in any order.
INSERT INTO saga.event (id, emitted_at, topic, key, payload)
SELECT n, now(), 'restored', CASE WHEN n <= -10 THEN 'hot' ELSE 'k' END, '{}'
FROM generate_series(-30000, -1) n ORDER BY hashint4(n);
SELECT block('restored', 1);
SELECT cmp_ok(claim_cost('restored'), '<', :small + 60, 'restored events are passed over too');
SELECT is(count(*), 9::bigint, 'for those behind them') FROM claimed;

-- Random traffic, against the rule as one query. The marks are scrambled, since no answer may depend on them.
TRUNCATE saga.event;
CREATE FUNCTION disagreements(rounds int, OUT claims int, OUT wrong int) LANGUAGE plpgsql AS $$
DECLARE
    topics text[];
    wanted int;
    expected bigint[];
    got bigint[];
BEGIN
    claims := 0;
    wrong := 0;
    FOR round IN 1..rounds LOOP
        PERFORM saga_emit(chr(97 + (random() * 2)::int), 'k' || (random() ^ 4 * 12)::int, '{}')
        FROM generate_series(1, (random() * 20)::int);
        IF round % 50 = 0 THEN
            UPDATE saga.event SET is_deep = random() < round % 200 / 150.0;
        END IF;
        IF random() < 0.1 THEN
            UPDATE saga.event SET leased_until = '-infinity' WHERE key = 'k' || round % 5;
        END IF;

        topics := (ARRAY['a', 'b', 'c'])[1 + (random() * 2)::int:];
        wanted := (random() ^ 2 * 60)::int;
        expected := ARRAY(
            SELECT id FROM (SELECT *, first_value(leased_until) OVER (PARTITION BY topic, key ORDER BY id) AS oldest
                            FROM saga.event) e
            WHERE topic = ANY (topics) AND leased_until = '-infinity' AND oldest = '-infinity' ORDER BY id LIMIT wanted);
        got := ARRAY(SELECT id FROM saga_claim_events(topics, wanted));
        claims := claims + (got <> '{}')::int;
        wrong := wrong + (got <> expected)::int;

        UPDATE saga.event SET leased_until = 'infinity' WHERE id = ANY (got);
        PERFORM saga_ack_events(ARRAY(SELECT id FROM saga.event
                                      WHERE leased_until = 'infinity' AND random() < CASE key WHEN 'k0' THEN 0.05 ELSE 0.4 END));
    END LOOP;
END $$;
SELECT FROM setseed(0.25);
SELECT claims, wrong FROM disagreements(600) \gset
SELECT is(:wrong, 0, 'each claim gives the oldest free events, in order');
SELECT cmp_ok(:claims, '>', 300, 'and most found some');

SELECT * FROM finish();
