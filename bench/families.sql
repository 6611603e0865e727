-- For the measure "families".
SELECT saga_restock('SKU-A', 1000000), saga_define('part', '{"amount": "$.input.amount", "steps": [
    {"name": "stock", "hold": "$.input.items", "ttl": "1 hour"},
    {"name": "call", "queue": "bench", "undo": "undo"},
    {"name": "keep", "confirm": "stock"}]}');
SELECT saga_define('whole', '{"steps": [
    {"name": "parts", "saga": "part", "each": "$.input.parts",
     "args": {"items": "$.item.items", "amount": "$.item.amount", "address": "$.input.address"}},
    {"name": "close", "queue": "bench", "pivot": true, "args": "$.results.parts.amount"}]}');

-- Runs families to their end, with a commit for each report. No commit waits for its flush.
CREATE PROCEDURE time_families_ms(families int, size int, OUT slowest_start float8, OUT elapsed float8) LANGUAGE plpgsql AS $$
DECLARE
    input   jsonb := (SELECT jsonb_build_object('address', order_input() -> 'address', 'parts', jsonb_agg(
                                 jsonb_build_object('amount', n, 'items', '[{"sku": "SKU-A", "quantity": 1}]'::jsonb)))
                      FROM generate_series(1, size) n);
    began   timestamptz := clock_timestamp();
    asked   timestamptz;
    command saga_command;
BEGIN
    SET synchronous_commit = off;
    FOR i IN 1 .. families LOOP
        asked := clock_timestamp();
        PERFORM start_sagas('whole', 1, input);
        COMMIT;
        slowest_start := greatest(slowest_start, 1000 * date_part('epoch', clock_timestamp() - asked));
    END LOOP;
    LOOP
        FOR command IN SELECT * FROM saga_claim('{bench}', 100) LOOP
            COMMIT;
            PERFORM saga_advance(command.saga_id, command.command, 'succeeded', '{"ok": true}', command.attempt);
        END LOOP;
        EXIT WHEN NOT found;
        COMMIT;
    END LOOP;
    elapsed := 1000 * date_part('epoch', clock_timestamp() - began);
    ASSERT (SELECT count(*) FROM saga_instances WHERE status = 'COMPLETED') = families * (size + 1), 'not every saga completed';
END $$;
