-- Which saga owns an object at a provider, such as a payment. A row outlives its saga, since a payment that has
-- paid for one order can never pay for another. So it holds a digest and numbers, and no id.
CREATE TABLE saga.owner (
    token       bigint, -- the saga's; NULL if it gave way to a saga of another database
    ordinal     bigint, -- NULL unless the saga is in this database
    step_number int NOT NULL, -- of the step that asked first
    is_final    boolean NOT NULL,
    digest      bytea PRIMARY KEY,
    last_key    int -- saga.last_key_with(), kept when the saga's payloads are erased
);

CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.owner
FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write();
