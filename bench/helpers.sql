-- What the measures need besides saga_ext. Each takes a definition whose steps use the queue "bench".

CREATE FUNCTION order_input() RETURNS jsonb LANGUAGE sql
RETURN '{"customer": "c-1042", "currency": "KRW", "amount": 45000, "items": [{"sku": "SKU-A", "quantity": 1}, {"sku": "SKU-B", "quantity": 2}], "address": {"city": "Seoul", "postcode": "04524"}}'::jsonb;

CREATE FUNCTION start_sagas(definition text, how_many int, input jsonb DEFAULT order_input())
RETURNS SETOF text LANGUAGE sql AS $$
    SELECT saga_id FROM saga_start_each(definition, ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, how_many)),
                                        array_fill(input, ARRAY[how_many]))
$$;

CREATE PROCEDURE start_in_batches(definition text, batches int) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. batches LOOP
        PERFORM start_sagas(definition, 100);
        COMMIT;
    END LOOP;
END $$;

-- One saga at a time, until a poll every millisecond sees its completion committed.
CREATE PROCEDURE median_latency_ms(sagas int, OUT median float8) LANGUAGE plpgsql AS $$
DECLARE
    id      text;
    began   timestamptz;
    samples float8[];
BEGIN
    FOR i IN 1 .. sagas LOOP
        PERFORM pg_sleep(0.02);
        began := clock_timestamp();
        id := start_sagas('bench', 1);
        COMMIT;
        WHILE (SELECT status FROM saga_instances WHERE saga_id = id) <> 'COMPLETED' LOOP
            ASSERT clock_timestamp() < began + interval '1 minute', 'the worker has stopped';
            PERFORM pg_sleep(0.001);
        END LOOP;
        samples := samples || 1000 * date_part('epoch', clock_timestamp() - began);
    END LOOP;
    SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY s) INTO median FROM unnest(samples) s;
END $$;

-- Runs sagas to their end side by side. The time is the engine's, since no commit waits for its flush.
CREATE PROCEDURE time_sagas_ms(definition text, sagas int, input jsonb, OUT elapsed float8) LANGUAGE plpgsql AS $$
DECLARE
    began   timestamptz := clock_timestamp();
    reports jsonb;
BEGIN
    SET synchronous_commit = off;
    FOR i IN 1 .. sagas LOOP
        PERFORM start_sagas(definition, 1, input);
        COMMIT;
    END LOOP;
    LOOP
        SELECT jsonb_agg(jsonb_build_object('saga_id', saga_id, 'command', command, 'outcome', 'succeeded',
                                            'attempt', attempt, 'result', '{"ok": true}'::jsonb))
        INTO reports FROM saga_claim('{bench}', 100);
        EXIT WHEN reports IS NULL;
        COMMIT;
        PERFORM saga_advance_many(reports);
        COMMIT;
    END LOOP;
    elapsed := 1000 * date_part('epoch', clock_timestamp() - began);
    ASSERT (SELECT count(*) FROM saga_instances WHERE status = 'COMPLETED') = sagas, 'not every saga completed';
END $$;

CREATE PROCEDURE idle_sweep_us(OUT each_us float8) LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
BEGIN
    FOR i IN 1 .. 20000 LOOP
        PERFORM saga_sweep();
        COMMIT;
    END LOOP;
    each_us := 1e6 * date_part('epoch', clock_timestamp() - began) / 20000;
END $$;

-- Copies a saga that the engine ran, under random ids, as a restore would.
CREATE FUNCTION clone_saga(original text, copies int) RETURNS void LANGUAGE sql SET work_mem = '512MB' AS $$
    WITH ids AS MATERIALIZED (
        SELECT id, row_number() OVER (ORDER BY id) AS n, (random() * 9e18)::bigint AS new_token
        FROM (SELECT gen_random_uuid()::text COLLATE "C" FROM generate_series(1, copies)) fresh (id)),
    sagas AS (
        INSERT INTO saga.saga
        SELECT n, new_token, started_at, deadline, definition_id, halted, id, 1000000000 + new_token % 9000000000,
               wake_at, finished_at, updated_at, version, status, state, reason, owner, steps
        FROM ids, saga.saga WHERE saga_id = original)
    INSERT INTO saga.history
    SELECT h.* FROM ids, LATERAL (
        SELECT n, version, occurred_at, claimed_at, CASE WHEN token IS NOT NULL THEN new_token END, definition_id,
               attempt, was_lookup, id, event, disposition, command, status, state, reason, owner, actor, worker,
               step_changes, data, meta, note
        FROM saga.history JOIN (SELECT ordinal, saga_id FROM saga.saga) s USING (ordinal, saga_id)
        WHERE saga_id = original OFFSET 0) h
$$;

CREATE PROCEDURE purge_for(run_for interval, older_than interval) LANGUAGE plpgsql AS $$
DECLARE
    ends timestamptz := clock_timestamp() + run_for;
BEGIN
    WHILE clock_timestamp() < ends LOOP
        IF saga_purge(older_than, 1000) < 1000 THEN
            COMMIT;
            PERFORM pg_sleep(0.2);
        END IF;
        COMMIT;
    END LOOP;
END $$;

-- Orders at a steady rate, each in a transaction of its own.
CREATE PROCEDURE place_orders(a_second float8, seconds int) LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
BEGIN
    FOR n IN 1..(a_second * seconds)::int LOOP
        PERFORM saga_start('order', 'o-' || n, '{"items": [{"sku": "A", "quantity": 1}], "amount": 45000}');
        COMMIT;
        PERFORM pg_sleep_until(began + n / a_second * interval '1 second');
    END LOOP;
END $$;
