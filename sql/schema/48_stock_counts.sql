-- Units that are promised and not there. Whatever is available in any row of the SKU pays them off first.
ALTER TABLE saga.stock ADD short bigint NOT NULL DEFAULT 0;

-- The latest count of each SKU.
CREATE TABLE saga.stock_count (
    as_of   timestamptz NOT NULL,
    on_hand bigint NOT NULL,
    sku     text COLLATE "C" PRIMARY KEY
) WITH (fillfactor = 50);

-- What saga_restock took away, so that a count from before then does not bring it back.
CREATE TABLE saga.write_off (
    taken_at timestamptz NOT NULL,
    quantity bigint NOT NULL,
    sku      text COLLATE "C" NOT NULL
);
ALTER TABLE saga.write_off REPLICA IDENTITY FULL;
CREATE INDEX write_off_of_sku ON saga.write_off (sku, taken_at);
CREATE INDEX write_off_age ON saga.write_off (taken_at);

-- Units left as late as this, and their records are purged. It has no key, so that purges never wait.
CREATE TABLE saga.purged_stock (
    left_at timestamptz NOT NULL,
    sku     text COLLATE "C" NOT NULL
);
ALTER TABLE saga.purged_stock REPLICA IDENTITY FULL;
CREATE INDEX purged_stock_of_sku ON saga.purged_stock (sku);

CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.stock_count
FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write();

CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.write_off
FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write();

CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.purged_stock
FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write();
