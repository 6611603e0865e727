-- Keeps an id from being started again, in 85 bytes with its index entry. saga.id_digest() makes it.
CREATE TABLE saga.purged_id (digest uuid PRIMARY KEY);

-- Tells a repeated start of an erased saga from another order. saga.input_digest() makes it.
CREATE TABLE saga.erased_input (saga_id text COLLATE "C" PRIMARY KEY, digest bytea NOT NULL);
