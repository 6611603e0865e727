-- Plans that were made while the tables were empty must not read a backlog that has built up since.
SELECT plan(1);
SELECT FROM saga_define('order', '{"publish": "orders", "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "1 hour"},
    {"name": "payment", "queue": "payments", "undo": "refund", "args": {"id": "$.id"}},
    {"name": "allocation", "confirm": "inventory"}]}');
SELECT FROM saga_restock('A', 100000);
SELECT format('ALTER TABLE %s SET (autovacuum_enabled = off)', oid::regclass)
FROM pg_class WHERE relkind = 'r' AND relnamespace = 'saga'::regnamespace \gexec

CREATE FUNCTION place(prefix text, orders int) RETURNS void LANGUAGE sql AS $$
    SELECT FROM saga_start_many((SELECT jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', prefix || n,
        'input', '{"items": [{"sku": "A", "quantity": 1}]}'::jsonb)) FROM generate_series(1, orders) n))
$$;

CREATE PROCEDURE work(prefix text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM place(prefix, 2), place(prefix || 'single', 1);
    PERFORM saga_advance(saga_id, command, 'succeeded', event_id => 'e') FROM saga_claim('{payments}');
    PERFORM saga_cancel(prefix || 'single1'), saga_sweep();
    PERFORM saga_emit('orders', prefix, '{}');
    COMMIT;
    PERFORM saga_ack_events(array_agg(id)) FROM saga_claim_events('{orders}', 2);
END $$;

CREATE VIEW reads AS
SELECT indexrelname::text AS name, idx_tup_read AS entries FROM pg_stat_user_indexes WHERE schemaname = 'saga';

CREATE TABLE earlier AS TABLE reads;
CREATE FUNCTION read_in_bulk() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT format('%s: %s', name, reads.entries - earlier.entries) FROM reads JOIN earlier USING (name)
    WHERE reads.entries - earlier.entries > 500
$$;

VACUUM ANALYZE;
CALL work('a');
SELECT FROM place('backlog', 1000);
SELECT FROM pg_stat_force_next_flush();
UPDATE earlier SET entries = reads.entries FROM reads WHERE reads.name = earlier.name;
CALL work('b');
SELECT FROM pg_stat_force_next_flush();
SELECT is_empty('SELECT read_in_bulk()', 'no index is read in bulk');
SELECT finish();
