-- The checks that every scenario ends with can fail.
\ir include/harness.sql
SELECT plan(5);

SELECT scenario('planted faults');
SELECT reaches(NULL);
SELECT is_empty('SELECT broken_promises() UNION ALL SELECT broken_endings()', 'nothing at first');

INSERT INTO provider.ledger (saga_id, step, effect_id, idempotency_key, undo) VALUES ('o1', 'payment', 'e', 'k', false);
DELETE FROM provider.ledger WHERE step = 'shipping';
SELECT set_eq('SELECT broken_endings()', ARRAY['o1 is COMPLETED, and payment stands 2 times',
                                               'o1 is COMPLETED, and shipping stands 0 times'], 'the ledger');

SELECT FROM saga_restock('SKU-A', 1);
SELECT set_eq('SELECT broken_promises()', ARRAY['stock of SKU-A is 1/0/1 of 1'], 'stock from nowhere');

SELECT FROM saga_start('flow', 'o2', order_input());
SET session_replication_role = replica;
DELETE FROM saga.outbox;
UPDATE saga.saga SET wake_at = 'infinity' WHERE saga_id = 'o2';
UPDATE saga.history SET state = 'FORGED' WHERE saga_id = 'o1';
SELECT set_has('SELECT broken_promises()', $$VALUES ('o2 has no command, timer or case')$$, 'a forgotten saga');
SELECT isnt_empty($$SELECT FROM broken_promises() p WHERE p LIKE 'o1 replays as %'$$, 'a history that differs');

SELECT finish();
