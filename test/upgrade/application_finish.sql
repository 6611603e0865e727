-- Uses all that application.sql left, each part as the role that it is for.
SET ROLE operator;
SELECT saga_resume('gifts'), (saga_cancel('gift-2')).state;

SET ROLE admin;
SELECT (saga_effect_begin(command)).* FROM shop.delivered;
SELECT saga_id, state FROM shop.delivered, saga_advance(command ->> 'saga_id', 'delivery', 'succeeded');
CREATE TABLE shop.later_gifts PARTITION OF shop.gifts FOR VALUES FROM (10) TO (20);
INSERT INTO shop.gifts VALUES (10);
ALTER TABLE shop.naps DROP CONSTRAINT never_ends;
SELECT c.saga_id, c.kind, r.disposition FROM saga_cases c, saga_resolve(c.saga_id, c.command, 'retry', 'mended') r
WHERE c.saga_id = 'halted' AND c.closed_at IS NULL;
SELECT FROM saga_sweep();
SELECT state, saga_erase('declined') FROM shop.naps;

SET ROLE web;
SELECT disposition FROM shop.send_gift('by-wrapper');
SELECT state FROM shop.saga_of('by-wrapper');
SELECT count(*) FROM shop.gift_states;

SET ROLE worker;
SELECT count(r.version) FROM shop.next_gifts() c,
    saga_advance(c.saga_id, c.command, 'succeeded', '{}', c.attempt) r;
SELECT saga_emit('news', 'key', '"after"'), saga_receive('mailer', 'event-1');
SELECT payload FROM saga_claim_events('{news}') ORDER BY id;

SET ROLE reader;
SELECT count(*) > 0 FROM saga_health;

RESET ROLE;
SELECT * FROM shop.gifts ORDER BY id;
SELECT * FROM shop.gift_cards;
SELECT saga_id, sum(change), count(*), string_agg(DISTINCT role, ',') FROM shop.wallet GROUP BY 1 ORDER BY 1;
SELECT format('SELECT 1 FROM shop.%I v HAVING max(v::text) = ''''', viewname)
FROM pg_views WHERE schemaname = 'shop' \gexec

DO $$
BEGIN
    UPDATE shop.gifts SET state = 'CANCELLED' WHERE id = 1;
    RAISE 'an attached table has lost its guard';
EXCEPTION WHEN SQLSTATE 'SG008' THEN
END $$;
