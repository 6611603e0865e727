ALTER TYPE saga_command ADD ATTRIBUTE may_retry boolean;

ALTER TABLE saga.outbox ADD may_retry boolean NOT NULL DEFAULT false, ADD definition_id int, ADD payload_key int;

ALTER TABLE saga.payload ADD key_number int NOT NULL DEFAULT 0, DROP CONSTRAINT payload_pkey,
                         ADD PRIMARY KEY (saga_id, step_number, key_number, version);

ALTER TABLE saga.definition ADD children int[];
