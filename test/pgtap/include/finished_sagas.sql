-- Makes shop.sql's shop a large one, and counts what a query reads there.
SET max_parallel_workers_per_gather = 0; -- reads() would miss what they read

-- o-late is refunded, which finishes it and closes its case.
DO $$ BEGIN PERFORM saga_advance('o-late', 'payment.undo', 'succeeded'); END $$;

-- Makes the sagas copy-1 to copy-N: every tenth from the rows of o-late, the others from those of o-done.
-- Their starts are spread evenly over so many days, up to yesterday.
CREATE PROCEDURE shop.copy_finished(copies int, days int = 1) LANGUAGE plpgsql AS $$
DECLARE
    copied record;
BEGIN
    FOR copied IN
        SELECT table_name,
               string_agg(CASE WHEN column_name IN ('saga_id', 'hold_id') THEN $id$'copy-' || n$id$
                               WHEN column_name = 'ordinal' THEN 'ordinal + n - days_ago * 86400000000'
                               WHEN column_name = 'started_at' THEN $at$started_at - days_ago * interval '24 hours'$at$
                               WHEN column_name = 'token' THEN $t$('x' || left(saga.id_digest('copy-' || n)::text, 6))::bit(64)::bigint
                                                                  | ((token # n) & ((1::bigint << 40) - 1))$t$
                               WHEN column_name = 'reference' THEN '(reference::bigint # n)::text'
                               ELSE quote_ident(column_name) END, ', ' ORDER BY ordinal_position) AS columns
        FROM information_schema.columns
        WHERE table_schema = 'saga'
          AND table_name IN ('saga', 'history', 'payload', 'report_inbox', 'review_case', 'hold')
        GROUP BY table_name
    LOOP
        EXECUTE format($copy$INSERT INTO saga.%1$I SELECT %2$s FROM generate_series(1, $1) n
                             CROSS JOIN LATERAL (VALUES (($1 - n)::bigint * $2 / $1)) spread (days_ago)
                             JOIN saga.%1$I ON saga_id = CASE WHEN n %% 10 = 0 THEN 'o-late' ELSE 'o-done' END
                             ORDER BY n$copy$,
                       copied.table_name, copied.columns) USING copies, days;
    END LOOP;
END $$;

-- Starts up to 10,000 orders, whose payments then wait in the queue.
CREATE PROCEDURE shop.start_many(orders int) LANGUAGE sql AS $$
    SELECT saga_restock('SKU-A', orders);
    SELECT saga_start_many(jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', 'waiting-' || n, 'input', data)))
    FROM generate_series(1, orders) n, saga_data WHERE saga_id = 'o-17' AND kind = 'input';
$$;

CREATE FUNCTION rows_read() RETURNS numeric LANGUAGE sql
RETURN (SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'saga'::regnamespace);

-- Counts table rows and index entries alike, so a scan of a whole index shows too.
CREATE FUNCTION reads(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    before numeric := rows_read();
BEGIN
    EXECUTE format('SELECT array_agg(result) FROM (%s) result', query);
    RETURN rows_read() - before;
END $$;
