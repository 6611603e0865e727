DROP FUNCTION saga.direction(bytea);
