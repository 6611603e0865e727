CREATE TABLE saga.child (
    step_number int NOT NULL,
    item        int NOT NULL, -- from 0
    number      int NOT NULL, -- among its item's children, from 1
    alternative int NOT NULL, -- from 0
    saga_id     text COLLATE "C" PRIMARY KEY,
    parent_id   text COLLATE "C" NOT NULL,
    root_id     text COLLATE "C" NOT NULL
);
CREATE INDEX child_of_parent ON saga.child (parent_id, step_number);
CREATE INDEX child_of_root ON saga.child (root_id);

-- Only for sagas whose definition names labels, an amount or a currency.
CREATE TABLE saga.fact (
    amount   bigint,
    saga_id  text COLLATE "C" PRIMARY KEY,
    currency text,
    labels   jsonb
);
CREATE INDEX fact_labels ON saga.fact USING gin (labels jsonb_path_ops);

CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.child
FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write();

CREATE TRIGGER guard_write BEFORE UPDATE OR DELETE OR TRUNCATE ON saga.fact
FOR EACH STATEMENT EXECUTE FUNCTION saga.guard_write();
