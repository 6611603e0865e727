-- Orders that change after checkout, one story after another. Their ids follow those of the file.
\pset tuples_only on
\pset format unaligned
SELECT max(order_id) + 1 AS card, max(order_id) + 2 AS moved, max(order_id) + 3 AS smaller, max(order_id) + 4 AS early,
       max(order_id) + 5 AS first_stuck, max(order_id) + 7 AS last_stuck
FROM demo.file \gset

CREATE PROCEDURE demo.check_out(id bigint, skus text[], card text = 'pm_card_visa') LANGUAGE sql AS $$
    INSERT INTO orders (id, customer, email, address, currency, payment_method)
    VALUES (id, 'Maya Chen', 'maya@example.org', '{"street1": "12 Elm St", "street2": "Apt 4", "city": "Portland",
            "state": "OR", "zip": "97205", "country": "US"}', 'USD', card);
    INSERT INTO order_lines SELECT id, unnest(skus), 1;
    SELECT submit_order(id);
$$;

CREATE PROCEDURE demo.pack(id bigint) LANGUAGE sql AS $$ SELECT saga_advance('o-' || id, 'packed', 'succeeded') $$;

CREATE FUNCTION demo.reaches(order_id bigint, state text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    WHILE (SELECT status FROM orders WHERE id = order_id) <> state LOOP
        IF clock_timestamp() > statement_timestamp() + '90 seconds' THEN
            RAISE 'order % did not reach % in 90 seconds', order_id, state;
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
    RETURN format('  o-%s is %s', order_id, state);
END $$;

\echo 'A declined card, then a good one'
CALL demo.check_out(:card, '{MUG-CELADON}', 'pm_card_chargeDeclined');
SELECT demo.reaches(:card, 'PAYMENT_REJECTED');
SELECT format('  its mug is still held: %s reserved', reserved) FROM saga_stock WHERE sku = 'MUG-CELADON';
SELECT '  another card: ' || disposition FROM change_card(:card, 'pm_card_mastercard');
CALL demo.pack(:card);
SELECT demo.reaches(:card, 'COMPLETED');

\echo 'An address changed after payment'
CALL demo.check_out(:moved, '{NOTE-HANJI-A5}');
SELECT demo.reaches(:moved, 'PAYMENT_AUTHORIZED');
SELECT '  from Portland to Denver: ' || disposition
FROM change_address(:moved, '{"street1": "80 Lake Ave", "city": "Denver", "state": "CO", "zip": "80202", "country": "US"}');
CALL demo.pack(:moved);
SELECT demo.reaches(:moved, 'COMPLETED');
SELECT '  once more, after shipping: ' || disposition FROM saga_amend('o-' || :moved, '{"address": {"city": "Boise"}}');

\echo 'A line removed after payment'
CALL demo.check_out(:smaller, '{SPOON-BRASS-2,TEA-JEJU-100}');
SELECT demo.reaches(:smaller, 'PAYMENT_AUTHORIZED');
SELECT '  without the spoons: ' || disposition FROM remove_line(:smaller, 'SPOON-BRASS-2');
CALL demo.pack(:smaller);
SELECT demo.reaches(:smaller, 'COMPLETED');

\echo 'A pre-order, of a calendar that comes out in three seconds'
BEGIN;
UPDATE products SET release_at = now() + '3 seconds' WHERE sku = 'CALENDAR-MINHWA';
CALL demo.check_out(:early, '{CALENDAR-MINHWA}');
SELECT demo.reaches(:early, 'INVENTORY_HELD');
COMMIT;
CALL demo.pack(:early);
SELECT demo.reaches(:early, 'COMPLETED');

\echo 'A bad definition, mended in flight'
SELECT definition AS sound FROM saga_definitions WHERE name = 'order' \gset
SELECT saga_define('order', jsonb_set(:'sound', ARRAY['steps', (place - 1)::text, 'args', 'payment_intent'], '"$.results.intent.idd"')) AS bad
FROM jsonb_array_elements(:'sound'::jsonb -> 'steps') WITH ORDINALITY steps (step, place) WHERE step ->> 'name' = 'capture' \gset
\echo '  version' :bad 'has a typo in the capture, which comes after the label is bought'
SELECT format('CALL demo.check_out(%s, ''{TEA-YUJA-500}'')', id), format('CALL demo.pack(%s)', id)
FROM generate_series(:first_stuck, :last_stuck) id \gexec
SELECT demo.reaches(id, 'NEEDS_REVIEW') FROM generate_series(:first_stuck, :last_stuck) id;

SELECT saga_define('order', :'sound') AS mended \gset
SELECT format('  %s moves to version %s: %s', saga_id, :mended, (saga_migrate(saga_id, :mended, 'a typo in the capture')).disposition)
FROM saga_instances WHERE definition = 'order' AND definition_version = :bad AND NOT finished ORDER BY saga_id;
SELECT demo.reaches(id, 'COMPLETED') FROM generate_series(:first_stuck, :last_stuck) id;
\echo
