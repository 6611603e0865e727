# The business row is locked before the saga, so an application and a worker take turns.

setup
{
    DO $$ BEGIN
        PERFORM saga_define(name, jsonb_build_object('steps', ARRAY[
            jsonb_object(ARRAY['name', 'payment', 'queue', 'payments', 'undo', 'refund', 'state', 'PAID']),
            jsonb_build_object('name', 'shipping', 'queue', 'shipping', 'pivot', true)]))
        FROM unnest(ARRAY['purchase', 'return']) name;
        CREATE TABLE orders (id int PRIMARY KEY, state text, return_state text);
        PERFORM saga_attach('orders', 'purchase', 'id', 'state');
        PERFORM saga_attach('orders', 'return', 'id', 'return_state', id_prefix => 'r');
        INSERT INTO orders VALUES (2), (10), (30);
        PERFORM saga_start('purchase', id) FROM unnest(ARRAY['2', '10', '40']) id;
        PERFORM saga_start('return', 'r2');
    END $$;
}

teardown
{
    DROP EXTENSION saga_ext CASCADE;
    DROP TABLE orders;
    CREATE EXTENSION saga_ext;
}

session app
step lock_2     { BEGIN; SELECT id FROM orders WHERE id = 2 FOR UPDATE; }
step lock_10    { SELECT id FROM orders WHERE id = 10 FOR UPDATE; }
step lock_table { BEGIN; LOCK orders IN SHARE MODE; }
step cancel     { SELECT disposition, state FROM saga_cancel('2'); }
step start_30   { BEGIN; SELECT state FROM saga_start('purchase', '30'); }
step insert_40  { BEGIN; INSERT INTO orders VALUES (40); }
step rename     { BEGIN; ALTER TABLE orders RENAME state TO renamed; }
step detach     { SELECT FROM saga_detach('orders', 'purchase'); }
step attach     { SELECT FROM saga_attach('orders', 'purchase', 'id', 'state', jsonb_build_object('PAID', 'paid')); }
step commit     { COMMIT; }
step show       { SELECT * FROM orders ORDER BY id; }

session worker
step snapshot   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM orders; }
step pay_2      { SELECT disposition, state FROM saga_advance('2', 'payment', 'succeeded'); }
step pay_10     { SELECT disposition, state FROM saga_advance('10', 'payment', 'succeeded'); }
step pay_40     { SELECT disposition, state FROM saga_advance('40', 'payment', 'succeeded'); }
step pay_both   { SELECT saga_id, state FROM saga_advance_many(
                      (SELECT jsonb_agg(r) FROM (VALUES ('10', 'payment', 'succeeded'), ('r2', 'payment', 'succeeded'))
                                                AS r (saga_id, command, outcome))); }
step sweep      { SET saga.time_shift = '2 days'; SELECT saga_sweep(); RESET saga.time_shift; }
step delete_30  { DELETE FROM orders WHERE id = 30; }
step end        { COMMIT; }

# The application locks its row and cancels while the payment is reported.
permutation lock_2 pay_2 cancel commit show

# A batch locks rows in key order, whatever the order of its ids and definitions.
permutation lock_2 pay_both lock_10 commit show

# The sweep passes over a locked row or table, and comes back.
permutation lock_2 sweep commit show sweep show
permutation lock_table sweep commit sweep show

# A delete cannot slip past a start, even with an older snapshot.
permutation start_30 delete_30 commit show
permutation snapshot start_30 commit delete_30 end show

# A report does not miss a row that is being inserted.
permutation insert_40 pay_40 commit show
permutation snapshot insert_40 commit pay_40 end pay_40 show

# A worker's session follows changes to the table and its attachment.
permutation pay_10 rename pay_2 commit show
permutation detach pay_10 attach pay_2 show
