-- A provider that keeps a ledger of its own. Like a third party, it replays the answer stored under
-- an idempotency key and keeps no tombstone: a new key charges or refunds again, and a late request is served.
CREATE SCHEMA provider;

CREATE TABLE provider.ledger (
    entry           int GENERATED ALWAYS AS IDENTITY,
    saga_id         text NOT NULL,
    step            text NOT NULL,
    effect_id       text NOT NULL,
    idempotency_key text NOT NULL,
    undo            boolean NOT NULL,
    reversed        boolean NOT NULL DEFAULT false
);

-- Keys that it has refused for good.
CREATE TABLE provider.refusal (idempotency_key text NOT NULL);

-- Acts on a command, and returns the outcome that a worker would report.
CREATE FUNCTION provider.handle(command saga_command) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF command.idempotency_key IN (TABLE provider.refusal) THEN
        RETURN 'rejected';
    END IF;
    IF command.mode = 'lookup' THEN
        PERFORM FROM provider.ledger l
        WHERE l.effect_id = command.effect_id AND l.undo = command.undo AND NOT l.reversed;
        RETURN CASE WHEN found THEN 'succeeded' ELSE 'absent' END;
    END IF;
    IF EXISTS (SELECT FROM provider.ledger l WHERE l.idempotency_key = command.idempotency_key) THEN
        RETURN 'succeeded';
    END IF;
    IF command.undo AND NOT EXISTS (SELECT FROM provider.ledger l
                                    WHERE l.effect_id = command.effect_id AND NOT l.undo AND NOT l.reversed) THEN
        RETURN 'absent';
    END IF;
    INSERT INTO provider.ledger (saga_id, step, effect_id, idempotency_key, undo)
    VALUES (command.saga_id, command.step, command.effect_id, command.idempotency_key, command.undo);
    RETURN 'succeeded';
END $$;

-- How many times a step's effect stands.
CREATE FUNCTION provider.standing(saga_id text, step text) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FILTER (WHERE NOT l.undo) - count(*) FILTER (WHERE l.undo)
    FROM provider.ledger l WHERE l.saga_id = $1 AND l.step = $2 AND NOT l.reversed
$$;
