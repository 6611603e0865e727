-- saga_set_stock. random_holds.sql compares it with a model, and stock_counts.spec races it.
\ir include/harness.sql
SELECT no_plan();

-- The answer, and then available/reserved/confirmed/short.
CREATE FUNCTION counts(on_hand bigint, expected text, as_of timestamptz = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer bigint := saga_set_stock('SKU-A', on_hand, as_of);
BEGIN
    RETURN expect(answer || ' ' || concat_ws('/', available, reserved, confirmed, short), expected,
                  format('a count of %s -> %s', on_hand, expected)) FROM saga_stock WHERE sku = 'SKU-A';
END $$;
CREATE FUNCTION given(title text, definition jsonb = order_saga()) RETURNS void LANGUAGE sql AS $$
    DELETE FROM current_scenario;
    SELECT scenario(title, definition);
    SELECT saga_restock('SKU-A', 9);
$$;
CREATE FUNCTION items(quantity int) RETURNS jsonb
RETURN jsonb_build_array(jsonb_build_object('sku', 'SKU-A', 'quantity', quantity));
CREATE FUNCTION buy(id text, quantity int = 1) RETURNS text
RETURN (saga_start('flow', id, order_input() || jsonb_build_object('items', items(quantity)))).state;
CREATE FUNCTION succeed(id text, VARIADIC commands text[]) RETURNS void LANGUAGE sql
AS $$ SELECT saga_advance(id, command, 'succeeded') FROM unnest(commands) command $$;
CREATE FUNCTION health() RETURNS text RETURN (SELECT detail FROM saga_health WHERE check_name = 'stock' AND NOT ok);

SELECT given('what is promised');
SELECT buy('held', 1), buy('paid', 2), buy('shipped', 3), buy('done', 4) \gset
SELECT succeed('paid', 'payment'), succeed('shipped', 'payment'), succeed('done', 'payment');
SELECT shifted_now() AS before \gset
SELECT succeed('shipped', 'shipping'), succeed('done', 'shipping');
SELECT shifted_now() AS between \gset
SELECT succeed('done', 'receipt');
SELECT counts(20, '10 10/1/9/0', :'before');
SELECT counts(20, '17 17/1/9/0', :'between');
SELECT counts(20, '17 17/1/9/0');
SELECT counts(99, '17 17/1/9/0', :'between');
SELECT expect(saga_set_stock('NEW', 0), 0::bigint, 'a new SKU');
SELECT expect(available, 0::bigint, 'is listed') FROM saga_stock WHERE sku = 'NEW';

SELECT given('short');
SELECT buy('o1', 2), buy('o2', 3), buy('o3', 1) \gset
SELECT counts(2, '-4 0/6/0/4');
SELECT matches(health(), 'such as "SKU-A" \(4 short\)', 'the health check names the SKU');
SELECT expect(buy('o4'), 'CANCELLED', 'nothing is sold');
SELECT refuses($$SELECT saga_restock('SKU-A', -1)$$, 'SG009', 'or taken away');
SELECT expect((saga_amend('o2', jsonb_build_object('items', items(4)))).disposition, 'refused', 'a line cannot grow');
SELECT expect((saga_amend('o2', jsonb_build_object('items', items(2)))).disposition, 'applied', 'but can shrink');
SELECT saga_cancel('o3') \gset
SELECT expect(saga_restock('SKU-A', 1), 0::bigint, 'a restock pays it off');
SELECT expect((available, short), (0::bigint, 1::bigint), 'as the amendment and the cancel did') FROM saga_stock;
SELECT time_passes_unswept('11 hours');
SELECT expect(buy('o5', 4), 'CANCELLED', 'so do holds that a buyer takes back');
SELECT expect(buy('o6', 3), 'INVENTORY_HELD', 'and the rest is for sale');
SELECT expect(health(), NULL, 'all is well again');

SELECT given('a count that could not wait');
INSERT INTO saga.stock (sku, bucket, available, reserved, confirmed, stocked, short) VALUES ('SKU-A', -1, 0, 0, 0, -8, 8);
SELECT expect(buy('o1', 3), 'CANCELLED', 'what it took is not for sale');
SELECT expect(buy('o2', 2), 'INVENTORY_HELD', 'the rest is');
SELECT expect(array_agg(concat_ws('/', bucket, available, reserved, short)), '{0/0/2/0}', 'and its row is merged') FROM saga.stock;

SELECT given('the same, on a SKU that is spread');
INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) SELECT 'SKU-A', 1, 0, 0, 1 FROM generate_series(1, 10);
INSERT INTO saga.stock (sku, bucket, available, reserved, confirmed, stocked, short) VALUES ('SKU-A', -1, 0, 0, 0, -8, 8);
SELECT buy('o1') \gset
SELECT stock_is('11/1/0');

SELECT given('a count that comes late, or twice');
SELECT shifted_now() AS before \gset
SELECT saga_restock('SKU-A', -3) \gset
SELECT counts(10, '7 7/0/0/0', :'before');
SELECT saga_restock('SKU-A', 5) \gset
SELECT counts(10, '12 12/0/0/0', :'before');
SELECT counts(9, '6 6/0/0/0', :'before');
SELECT counts(4, '4 4/0/0/0', shifted_now() + '30 seconds');
SELECT counts(5, '5 5/0/0/0');
SELECT time_passes_unswept('1 day');
SELECT counts(6, '6 6/0/0/0');
SELECT time_passes_unswept('-1 day');
SELECT counts(7, '7 7/0/0/0');

SELECT given('holds without a saga');
SELECT saga_hold_confirm('h1', (saga_hold('h1', items(2))).generation), saga_hold('h2', items(1)) \gset
SELECT counts(10, '7 7/1/2/0');
SELECT saga_hold_release('h1'), saga_restock('SKU-A', -2) \gset
SELECT counts(8, '7 7/1/0/0');

SELECT given('purged sagas');
SELECT buy('o1', 2), succeed('o1', 'payment') \gset
SELECT shifted_now() AS before \gset
SELECT succeed('o1', 'shipping', 'receipt');
SELECT expect(saga_purge('0'), 1, 'one is purged');
SELECT throws_ok(format($$SELECT saga_set_stock('SKU-A', 10, %L)$$, :'before'), 'SG009', 'the count of SKU "SKU-A" is too old');
SELECT expect(saga_set_stock('SKU-B', 1, :'before'), 1::bigint, 'other SKUs can still be judged');
SELECT counts(8, '8 8/0/2/0');
SELECT shifted_now() AS before \gset
SELECT saga_restock('SKU-A', -1), saga_purge('0') \gset
SELECT refuses(format($$SELECT saga_set_stock('SKU-A', 8, %L)$$, :'before'), 'SG009', 'so is one from before a purged write-off');
SELECT expect(count(*), 1::bigint, 'a SKU keeps one note of that') FROM saga.purged_stock;

SELECT saga_define('room', steps('{"name": "stock", "hold": "$.input.items"}', '{"name": "sold", "confirm": "stock"}')),
       saga_define('parcel', steps('{"name": "label", "queue": "shipping", "pivot": true}')) \gset
SELECT given('a child that stands by', steps('{"name": "room", "saga": "room"}',
    '{"name": "ticket", "queue": "shipping", "pivot": true}', '{"name": "receipt", "queue": "mail"}'));
SELECT buy('o1', 2) \gset
SELECT counts(10, '8 8/0/2/0');
SELECT shifted_now() AS before \gset
SELECT succeed('o1', 'ticket');
SELECT counts(10, '8 8/0/2/0', :'before');
SELECT counts(10, '10 10/0/2/0');

SELECT given('children as the pivot', steps('{"name": "stock", "hold": "$.input.items"}', '{"name": "sold", "confirm": "stock"}',
    '{"name": "parcels", "saga": "parcel", "each": "$.input.parcels", "pivot": true}'));
SELECT saga_start('flow', 'o1', jsonb_build_object('items', items(2), 'parcels', '[{}, {}]'::jsonb)) \gset
SELECT succeed('o1~>parcels.0', 'label');
SELECT counts(10, '8 8/0/2/0');
SELECT shifted_now() AS before \gset
SELECT saga_advance('o1~>parcels.1', 'label', 'rejected') \gset
SELECT shifted_now() AS after \gset
SELECT saga_assign('o1', 'kim') \gset
SELECT counts(10, '8 8/0/2/0', :'before');
SELECT counts(10, '10 10/0/2/0', :'after');

SELECT given('one statement');
CREATE FUNCTION count_around_a_pivot() RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    answers bigint[] := ARRAY[saga_set_stock('SKU-A', 10)];
BEGIN
    BEGIN
        PERFORM succeed('o1', 'shipping');
        answers := answers || saga_set_stock('SKU-A', 10);
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
        RETURN answers || saga_set_stock('SKU-A', 11);
    END;
END $$;
SELECT buy('o1', 2), succeed('o1', 'payment') \gset
SELECT expect(count_around_a_pivot(), '{8,10,9}', 'each count sees what its own transaction did, and took back');

SELECT given('values');
SELECT expect(saga_set_stock(sku, ' 12 '), 12::bigint, 'a SKU as a CSV gives it')
FROM unnest(ARRAY[' SKU-A ', E'SKU-A\r', E'\uFEFFSKU-A']) sku;
SELECT expect(array_agg(sku::text), '{SKU-A}', 'is the same SKU') FROM saga_stock;
SELECT saga_restock(' padded', 1), saga_set_stock(' padded', 3) \gset
SELECT expect(available, 3::bigint, 'unless one is spelled so') FROM saga_stock WHERE sku = ' padded';
SELECT throws_like(format('SELECT saga_set_stock(%s)', arguments), message, arguments)
FROM (VALUES ($$'SKU-A', NULL$$, '%on_hand of SKU "SKU-A"%'), ($$'SKU-A', -1$$, 'on_hand of SKU "SKU-A" is out of range: -1'),
             ($$'SKU-A', 1000000000000001$$, 'on_hand of SKU "SKU-A" is out of range%'),
             ($$'SKU-A', 1, now() + '9 hours'$$, 'as_of of SKU "SKU-A" is in the future%'),
             ($$'SKU-A', 1, '-infinity'$$, 'as_of of SKU "SKU-A" is not a time%'),
             ($$repeat('x', 201), 1$$, 'SKU "xxx%" is too long'), ($$' ', 1$$, 'sku must not be empty'),
             ($$NULL, 1$$, '%sku%')) bad (arguments, message);

SELECT given('a feed');
SELECT count(saga_restock('S' || n, 10)) FROM generate_series(1, 300) n \gset
SELECT count(saga_start('flow', 'o' || n, order_input() || jsonb_build_object('items', jsonb_build_array(
    jsonb_build_object('sku', 'S' || n, 'quantity', 1))))) FROM generate_series(1, 300) n \gset
SELECT count(succeed('o' || n, 'payment')) FROM generate_series(1, 300) n \gset
SELECT shifted_now() AS before \gset
SELECT count(succeed('o' || n, 'shipping', 'receipt')) FROM generate_series(1, 150) n \gset
CREATE FUNCTION rows_read() RETURNS numeric
RETURN (SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'saga'::regnamespace);
BEGIN;
SELECT rows_read() AS read \gset
SELECT expect(array_agg(DISTINCT saga_set_stock('S' || n, 5, :'before'::timestamptz - n * interval '1 ms')), '{4}',
              'each row has its own time') FROM generate_series(1, 300) n;
SELECT cmp_ok(rows_read() - :read, '<', 300 * 50.0, 'and the orders are read once');
COMMIT;

SELECT finish();
