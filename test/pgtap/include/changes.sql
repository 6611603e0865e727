-- More words for scenarios, about orders that change. It comes after harness.sql.
CREATE FUNCTION amends(patch jsonb, expected text, id text = 'o1') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := version_of(id);
    result saga_result := saga_amend(id, patch, 'asked by the buyer');
BEGIN
    IF result.disposition IN ('too_late', 'refused') AND result.version <> before THEN
        INSERT INTO breach VALUES ('an amendment that was declined changed the saga');
    END IF;
    RETURN resulted(result, before, expected, 'amend ' || patch::text);
END $$;

-- Defines the next version of "flow", and moves the saga to it.
CREATE FUNCTION migrates(definition jsonb, expected text, id text = 'o1') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := version_of(id);
BEGIN
    RETURN resulted(saga_migrate(id, saga_define('flow', definition), 'mended'), before, expected, 'migrate');
END $$;

CREATE FUNCTION payload_is(delivery_name text, expected jsonb) RETURNS text LANGUAGE sql
RETURN expect((sent(delivery_name)).payload, expected, 'the payload of ' || delivery_name);

-- The order saga, in which every step says what it reads, and a declined card may be followed by another.
CREATE FUNCTION changing_order() RETURNS jsonb LANGUAGE sql
RETURN changed('payment', '{"args": {"amount": "$.input.amount", "card": "lax $.input.card"},
                            "on_reject": {"wait": "1 hour", "times": 3}}',
       changed('shipping', '{"args": {"to": "lax $.input.address"}}',
       changed('receipt', '{"args": {"to": "lax $.input.email"}}')));

-- The provider declines the delivery, and that is reported.
CREATE FUNCTION declines(delivery_name text, expected text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEXT claims(delivery_name);
    INSERT INTO provider.refusal VALUES (key_of(delivery_name));
    RETURN NEXT reports(delivery_name, 'rejected', expected);
END $$;
