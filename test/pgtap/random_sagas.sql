-- Random definitions meet random faults. A failure names its seed, and psql -v seeds=N makes a longer run.
\ir include/harness.sql
\if :{?seeds} \else \set seeds 40 \endif
SELECT plan(:seeds + 1);

CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION random_step(name text, before_pivot boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    step jsonb := booking(name, one_of('{}', '{"lookup": "find"}', '{"lookup": "find", "undo_lookup": "find_undo"}')::jsonb);
BEGIN
    IF random() < 0.2 THEN
        step := jsonb_build_object('name', name, one_of('sleep', 'wait'), '20 minutes');
    ELSIF NOT before_pivot THEN
        step := step - '{undo,undo_lookup,undo_retry}'::text[];
    END IF;
    RETURN step || one_of('{}', '{}', '{}', '{"when": "$.input.amount > 0"}', '{"when": "$.input.amount < 0"}')::jsonb;
END $$;

CREATE FUNCTION random_definition() RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    list jsonb[];
BEGIN
    FOR n IN 1..1 + random() * 2 LOOP
        list := list || CASE WHEN random() < 0.7 THEN random_step('s' || n, true) ELSE jsonb_build_object(
            'name', 's' || n, 'parallel', ARRAY[random_step('a' || n, true), random_step('b' || n, true)]) END;
    END LOOP;
    IF random() < 0.6 THEN
        list := jsonb_build_object('name', 'stock', 'hold', '$.input.items', 'ttl', one_of('30 minutes', '10 hours')) || list
             || jsonb_build_object('name', 'keep', 'confirm', 'stock', 'on_lost', one_of('compensate', 'rehold', 'review'));
    END IF;
    IF random() < 0.6 THEN
        list := list || booking('ship', one_of('{"pivot": true}', '{"pivot": true, "lookup": "find"}')::jsonb) - '{undo,undo_retry}'::text[]
                     || random_step('after', false);
    END IF;
    RETURN steps(VARIADIC list) || jsonb_build_object('on_undo_failure', one_of('continue', 'stop'));
END $$;

-- What the network still has in it: requests on their way, and replies.
CREATE TABLE in_flight (number int GENERATED ALWAYS AS IDENTITY, name text, outcome text);

-- The provider may refuse a key that it has not acted on, and then keeps to that.
CREATE FUNCTION reply_to(c saga_command) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF c.mode = 'execute' AND random() < 0.1
       AND NOT EXISTS (SELECT FROM provider.ledger WHERE idempotency_key = c.idempotency_key) THEN
        INSERT INTO provider.refusal VALUES (c.idempotency_key);
    END IF;
    RETURN provider.handle(c);
END $$;

CREATE FUNCTION report(name text, outcome text) RETURNS void LANGUAGE sql AS $$
    SELECT FROM sent(name) c, saga_advance(c.saga_id, c.command, outcome, NULL, c.attempt, c.idempotency_key)
$$;

CREATE FUNCTION deliver(message in_flight) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF message.outcome IS NULL THEN
        -- Nobody may start an effect after its lease.
        DELETE FROM in_flight WHERE number = message.number;
        INSERT INTO in_flight (name, outcome)
        SELECT message.name, reply_to(c) FROM sent(message.name) c WHERE c.expires_at > shifted_now();
    ELSE
        PERFORM report(message.name, message.outcome);
        DELETE FROM in_flight WHERE number = message.number AND random() < 0.8;
    END IF;
END $$;

CREATE FUNCTION random_move() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dice float := random();
    message in_flight := (SELECT f FROM in_flight f ORDER BY random() LIMIT 1);
BEGIN
    INSERT INTO in_flight (name) SELECT claim_all();
    IF dice < 0.03 THEN
        PERFORM saga_cancel(one_of('o1', 'o2', 'o3'));
    ELSIF dice < 0.08 THEN
        PERFORM time_passes(one_of('3 minutes', '7 minutes', '25 minutes')::interval);
    ELSIF dice < 0.10 THEN
        PERFORM time_passes_unswept('7 minutes');
    ELSIF dice < 0.20 THEN
        PERFORM saga_advance(saga_id, step, 'succeeded') FROM saga_steps
        WHERE kind = 'wait' AND status IN ('not_started', 'running') ORDER BY saga_id, step LIMIT 1;
    ELSIF message.name IS NULL THEN
        RETURN;
    ELSIF dice < 0.25 THEN
        PERFORM report(message.name, 'unknown');
    ELSIF dice < 0.30 THEN
        DELETE FROM in_flight WHERE number = message.number;
        PERFORM report(message.name, 'retry') WHERE message.outcome IS NULL AND random() < 0.5;
    ELSE
        PERFORM deliver(message);
    END IF;
END $$;

CREATE TEMP TABLE ending (status text);

CREATE FUNCTION random_scenario(seed int) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed(1.0 / seed);
    RETURN QUERY SELECT scenario('seed ' || seed, random_definition());
    PERFORM restock('SKU-A', 1);
    PERFORM saga_start('flow', 'o' || n, order_input()) FROM generate_series(1, 3) n;
    FOR turn IN 1..60 LOOP
        PERFORM random_move();
        IF turn % 10 = 0 THEN INSERT INTO breach SELECT broken_promises(); END IF;
    END LOOP;
    PERFORM report(name, outcome) FROM in_flight WHERE outcome IS NOT NULL;
    RETURN QUERY SELECT end_scenario();
    INSERT INTO ending SELECT status FROM saga_instances;
    DELETE FROM current_scenario;
END $$;

SELECT format('SELECT random_scenario(%s)', seed) FROM generate_series(1, :seeds) seed \gexec
SELECT set_eq('SELECT DISTINCT status FROM ending', '{COMPLETED,CANCELLED,NEEDS_REVIEW}'::text[], 'every ending occurs');

SELECT end_scenarios();
