-- Copies every row of shop.sql's o-done, as the sagas copy-1 to copy-N.
CREATE PROCEDURE shop.copy_finished(copies int) LANGUAGE plpgsql AS $$
DECLARE
    copied record;
BEGIN
    FOR copied IN
        SELECT table_name,
               string_agg(CASE WHEN column_name IN ('saga_id', 'hold_id') THEN $id$'copy-' || n$id$
                               WHEN column_name = 'token' THEN 'token # n'
                               ELSE quote_ident(column_name) END, ', ' ORDER BY ordinal_position) AS columns
        FROM information_schema.columns
        WHERE table_schema = 'saga' AND table_name IN ('saga', 'history', 'payload', 'report_inbox', 'hold')
        GROUP BY table_name
    LOOP
        EXECUTE format($copy$INSERT INTO saga.%1$I SELECT %2$s FROM saga.%1$I, generate_series(1, $1) n
                             WHERE saga_id = 'o-done' ORDER BY n$copy$,
                       copied.table_name, copied.columns) USING copies;
    END LOOP;
END $$;
