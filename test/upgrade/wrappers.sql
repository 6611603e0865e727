-- These return types that a later release may give more columns.
CREATE OR REPLACE FUNCTION shop.saga_of(id text) RETURNS SETOF saga_instances LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    SELECT * FROM saga_instances WHERE saga_id = id;
END;
CREATE OR REPLACE FUNCTION shop.next_gifts() RETURNS SETOF saga_command LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    SELECT saga_wait('{gifts}', '0');
    SELECT * FROM saga_claim('{gifts}', 100);
END;
