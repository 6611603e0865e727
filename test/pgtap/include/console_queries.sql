-- The console's searches as it sends them, and sagas to search among.
\set find `cat console/sql/find.sql`
\set by_age `cd console/sql && cat matching.sql by_age.sql page.sql`
\set by_id `cd console/sql && cat matching.sql by_id.sql page.sql`
\set page `cd console/sql && cat with_data.sql family.sql summary.sql saga.sql`
SET jit = off;

-- Puts values in the places of $1, $2 and so on. Those that the object lacks are NULL.
CREATE FUNCTION bound(query text, given jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    FOR place IN REVERSE 13 .. 1 LOOP
        query := replace(query, '$' || place, format('(%L::text)', given ->> place::text));
    END LOOP;
    RETURN (query) || E'\n';
END $$;

CREATE FUNCTION label(name text, value text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('5', ARRAY(SELECT jsonb_build_object(name, spelling)
                                     FROM unnest(ARRAY[value, upper(value), initcap(value)]) spelling)::text);

CREATE TABLE search (place serial, what text, query text);
INSERT INTO search (what, query) VALUES
    ('a number', bound(:'find', '{"1": "1001"}')),
    ('an id in capitals', bound(:'find', '{"1": "O-1001"}')),
    ('a reference', bound(:'find', '{"1": "563 862 6985"}')),
    ('nothing', bound(:'find', '{"1": "no such thing"}')),
    ('the beginning of an id', bound(:'by_id', '{"13": "{o-1001, return/1001}"}')),
    ('a rare label', bound(:'by_age', label('customer', 'c-1001'))),
    ('a label that none has', bound(:'by_age', label('customer', 'nobody'))),
    ('an order and its returns', bound(:'page', '{"1": "o-done"}'));

-- Finished sagas with labels: eight in ten are o-N, one is return/N, and one has a random id.
CREATE PROCEDURE add_labelled(copies int) LANGUAGE sql AS $$
    INSERT INTO saga.saga (ordinal, token, started_at, deadline, definition_id, halted, saga_id, reference,
                           finished_at, updated_at, version, status, state, steps)
    SELECT ordinal + n, token # n, started_at, deadline, definition_id, halted,
           CASE n % 10 WHEN 0 THEN 'return/' || n WHEN 5 THEN md5(n::text) ELSE 'o-' || n + 100 END,
           (reference::bigint # n)::text, finished_at - (copies - n) * interval '1 second', updated_at, version, status, state, steps
    FROM saga.saga, generate_series(1, copies) n WHERE saga_id = 'o-done';
    INSERT INTO saga.fact (saga_id, labels)
    SELECT saga_id, jsonb_build_object('shop', 'shop-' || ordinal % 3, 'customer', 'c-' || row_number() OVER ())
    FROM saga.saga ON CONFLICT DO NOTHING;
$$;
