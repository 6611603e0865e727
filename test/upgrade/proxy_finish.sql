-- Fails unless the proxy of proxy_fill.sql still routes calls, and gives each role what it had.
SET ROLE admin;
DO $$
BEGIN
    ASSERT saga_explain(1) ->> 'phase' = 'processing';
    ASSERT (saga_start('gift', 'gift-1', (SELECT data FROM saga_data('gift-1') WHERE kind = 'input'))).disposition
           = 'duplicate';
    SET ROLE reader;
    ASSERT EXISTS (SELECT FROM shop.running WHERE saga_id = 'gift-1');
    ASSERT (SELECT ok FROM saga_health WHERE check_name = 'shards');
    ASSERT NOT has_table_privilege('saga_inbox', 'SELECT');
END $$;

RESET ROLE;
GRANT ALL ON ALL TABLES IN SCHEMA public TO web;
GRANT ALL ON ALL FUNCTIONS IN SCHEMA public, saga_proxy TO web;
SET ROLE web;
DO $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY ARRAY['TABLE saga_data', 'TABLE saga_health', 'SELECT saga_pause(''mail'')'] LOOP
        BEGIN
            EXECUTE statement;
            RAISE 'a blanket GRANT allowed %', statement;
        EXCEPTION WHEN insufficient_privilege THEN
        END;
    END LOOP;
END $$;
