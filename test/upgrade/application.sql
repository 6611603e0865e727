-- What an application builds on the extension, after fill.sql. Like that file, it may use only what the
-- first release had.
GRANT ALL ON SCHEMA shop TO admin, reader;
GRANT USAGE ON SCHEMA shop TO PUBLIC;
SET ROLE admin;

CREATE TABLE shop.wallet (saga_id text, change int, role name DEFAULT current_user);
CREATE FUNCTION shop.debit(command jsonb) RETURNS jsonb LANGUAGE sql
AS $$ INSERT INTO shop.wallet VALUES (command ->> 'saga_id', -1) RETURNING '{}'::jsonb $$;
CREATE FUNCTION shop.credit(command jsonb) RETURNS jsonb LANGUAGE sql
AS $$ INSERT INTO shop.wallet VALUES (command ->> 'saga_id', 1) RETURNING '{}'::jsonb $$;
SELECT saga_define('gift', '{"deadline": "30 days", "steps": [
    {"name": "points", "function": "shop.debit", "undo": "shop.credit", "state": "PAID"},
    {"name": "delivery", "queue": "gifts", "pivot": true, "timeout": "1 hour"}]}');

CREATE TABLE shop.gifts (id int PRIMARY KEY, state text) PARTITION BY RANGE (id);
CREATE TABLE shop.early_gifts PARTITION OF shop.gifts FOR VALUES FROM (0) TO (10);
SELECT saga_attach('shop.gifts', 'gift', 'id', 'state', id_prefix => 'gift-', start_on_insert => true);
INSERT INTO shop.gifts VALUES (1), (2), (3);
CREATE TABLE shop.gift_cards (id text PRIMARY KEY, status text);
SELECT saga_attach('shop.gift_cards', 'gift', 'id', 'status', '{"PAID": "open", "COMPLETED": "sent"}', 'card-');
INSERT INTO shop.gift_cards VALUES ('a');
SELECT saga_start('gift', 'card-a');

-- A saga that the sweep has halted, and one that was erased
SELECT saga_define('nap', '{"steps": [{"name": "nap", "sleep": "1 ms"}]}');
CREATE TABLE shop.naps (id text PRIMARY KEY, state text);
SELECT saga_attach('shop.naps', 'nap', 'id', 'state', start_on_insert => true);
INSERT INTO shop.naps VALUES ('halted');
ALTER TABLE shop.naps ADD CONSTRAINT never_ends CHECK (state <> 'COMPLETED');
SELECT pg_sleep(0.01);
SELECT saga_sweep(), saga_erase('declined');

-- As a participant
CREATE TABLE shop.delivered AS SELECT to_jsonb(c) AS command FROM saga_claim('{gifts}') c;
SELECT saga_effect_begin(command), saga_effect_end(command, 'succeeded', '{"parcel": 7}') FROM shop.delivered;
SELECT saga_emit('news', 'key', '"before"'), saga_receive('mailer', 'event-1'), saga_pause('gifts');

-- Bodies in this form are parsed once, and depend on our objects and their columns.
CREATE FUNCTION shop.send_gift(id text) RETURNS saga_result LANGUAGE sql SECURITY DEFINER
BEGIN ATOMIC
    SELECT * FROM saga_start('gift', id);
END;
\ir wrappers.sql

SET ROLE reader;
CREATE VIEW shop.gift_states AS SELECT saga_id, state FROM saga_instances WHERE definition = 'gift';
GRANT SELECT ON shop.gift_states TO web;
RESET ROLE;

-- A view over each of ours, and an overload of each function's name.
SELECT format('CREATE VIEW shop.%1$I AS TABLE public.%1$I', viewname) FROM pg_views WHERE schemaname = 'public' \gexec
SELECT DISTINCT format('CREATE FUNCTION %I(int, int, int, int, int) RETURNS int RETURN 1', proname)
FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname ^@ 'saga_' \gexec
