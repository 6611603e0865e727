-- Keeps an id from being started again, and its effects from looking like orphans, in 93 bytes with its index entry.
-- saga.id_digest() makes the digest. A token begins with the same three bytes, so the key finds a row by either.
CREATE TABLE saga.purged_id (digest uuid PRIMARY KEY, token bigint NOT NULL);
-- The tokens that 0.1.0 drew are wholly random.
CREATE INDEX purged_token ON saga.purged_id (token)
WHERE pg_catalog.substr(pg_catalog.uuid_send(digest), 1, 3) <> pg_catalog.substr(pg_catalog.int8send(token), 1, 3);

-- Tells a repeated start of an erased saga from another order. saga.input_digest() makes it.
CREATE TABLE saga.erased_input (saga_id text COLLATE "C" PRIMARY KEY, digest bytea NOT NULL);
