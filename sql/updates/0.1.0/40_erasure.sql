-- Keeps an id from being started again, and its effects from looking like orphans, in 93 bytes with its index entry.
-- saga.id_digest() makes the digest. A token begins with the same three bytes, so the key finds a row by either.
CREATE TABLE saga.purged_id (digest uuid PRIMARY KEY, token bigint);

-- The tokens that 0.1.0 drew are wholly random. An index of them would take 30 bytes each, so their rows above have no
-- token, and they are kept here instead, sorted and packed. A purge adds them ahead of time.
CREATE TABLE saga.random_tokens (span int8range NOT NULL, tokens bigint[] NOT NULL);
ALTER TABLE saga.random_tokens REPLICA IDENTITY FULL;
CREATE INDEX random_tokens_span ON saga.random_tokens USING gist (span);

-- Tells a repeated start of an erased saga from another order. saga.input_digest() makes it.
CREATE TABLE saga.erased_input (saga_id text COLLATE "C" PRIMARY KEY, digest bytea NOT NULL);
