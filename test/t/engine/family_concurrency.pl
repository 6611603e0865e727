# Many sessions on the same few carts and SKUs: parent and child never deadlock, and the counts stay right.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all sql);
use Saga::Test::Hazards     qw(:all);
use Test::More;

my $node    = start_shop(conf => "max_connections = 30\ndeadlock_timeout = 200ms");
my $stocked = 150;

# Stock is taken by the parent, by children that stand by, and by the children of its pivot.
sql("SELECT saga_restock('S' || n, $stocked) FROM generate_series(0, 4) n;" . <<'SQL');
    SELECT saga_define('wrap', '{"steps": [
        {"name": "paper", "hold": "$.input.items", "ttl": "1 hour"}, {"name": "used", "confirm": "paper"},
        {"name": "fold", "queue": "shipping", "undo": "unfold", "timeout": "5 minutes", "args": {}}]}');
    SELECT saga_define('parcel', '{"amount": "$.input.amount", "steps": [
        {"name": "goods", "hold": "$.input.items", "ttl": "1 hour"}, {"name": "sold", "confirm": "goods"},
        {"name": "label", "queue": "shipping", "pivot": true, "timeout": "5 minutes", "args": {"to": "$.input.to"}}]}');
    SELECT saga_define('cart', '{"deadline": "1 hour", "steps": [
        {"name": "gift", "hold": "$.input.items", "ttl": "1 hour"},
        {"name": "payment", "queue": "payments", "undo": "void", "timeout": "5 minutes", "args": {}},
        {"name": "given", "confirm": "gift"},
        {"name": "wraps", "saga": "wrap", "each": "$.input.wraps"},
        {"name": "parcels", "saga": "parcel", "each": "$.input.sellers", "require": "any", "pivot": true,
         "args": {"items": "$.item.items", "amount": "$.item.amount", "to": "$.input.to"}},
        {"name": "capture", "queue": "payments", "timeout": "5 minutes", "args": "$.results.parcels.amount"}]}');

    CREATE FUNCTION any_item() RETURNS jsonb VOLATILE RETURN basket('S' || (random() * 4)::int);
    CREATE FUNCTION any_cart() RETURNS jsonb VOLATILE
    RETURN any_item() || jsonb_build_object('to', random(), 'wraps', jsonb_build_array(any_item()),
        'sellers', jsonb_build_array(any_item() || '{"amount": 1}', any_item() || '{"amount": 10}', any_item() || '{"amount": 100}'));
    CREATE FUNCTION any_running(definitions text[]) RETURNS SETOF text LANGUAGE sql
    AS $$ SELECT saga_id FROM saga_instances WHERE NOT finished AND definition = ANY (definitions) ORDER BY random() LIMIT 1 $$;

    -- A purge may have taken the saga since it was chosen.
    CREATE FUNCTION unless_purged(call text) RETURNS void LANGUAGE plpgsql
    AS $$ BEGIN EXECUTE 'SELECT ' || call; EXCEPTION WHEN SQLSTATE 'SG001' THEN END $$;

    CREATE TABLE carts (id text PRIMARY KEY, state text);
    SELECT saga_attach('carts', 'cart', 'id', 'state');
    CREATE TABLE parcels (id text PRIMARY KEY, state text);
    SELECT saga_attach('parcels', 'parcel', 'id', 'state');
SQL

my %scripts = (
    start => <<~'SQL',
        WITH ids AS MATERIALIZED (SELECT gen_random_uuid()::text AS id FROM generate_series(1, 2)),
             own AS (INSERT INTO carts SELECT id FROM ids), theirs AS (INSERT INTO parcels SELECT id || '~>parcels.0' FROM ids)
        SELECT jsonb_agg(jsonb_build_object('definition', 'cart', 'saga_id', id, 'input', any_cart())) AS carts FROM ids \gset
        SELECT count(*) FROM saga_start_many(:carts);
        SQL
    work => <<~'SQL',
        SELECT coalesce(jsonb_agg(jsonb_build_object('saga_id', saga_id, 'command', command, 'attempt', attempt, 'outcome',
            CASE WHEN NOT undo AND step <> 'capture' AND random() < 0.15 THEN 'rejected' ELSE 'succeeded' END) ORDER BY random()), '[]') AS reports
        FROM saga_claim('{payments,shipping}', 6) \gset
        SELECT count(*) FROM saga_advance_many(:reports);
        SQL
    cancel => q{SELECT unless_purged(format('saga_cancel(%L)', id)) FROM any_running('{cart,wrap,parcel}') id;},
    amend  => q{SELECT unless_purged(format('saga_amend(%L, %L)', id, any_cart() - CASE WHEN random() < 0.5 THEN 'sellers' ELSE 'items' END))}
        . q{ FROM any_running('{cart}') id;},
    sweep => q{SELECT saga_sweep(5);},
    late  => q{SELECT set_config('saga.time_shift', '2 hours', true), saga_sweep(1);},
    purge => q{SELECT saga_purge('0', 1) WHERE random() < 0.3;},
);

my $run = start_program(
    [
        qw(pgbench --no-vacuum --protocol=extended --random-seed=1 --client=8 --transactions=150),
        map { '--file=' . temp_file($_) } @scripts{qw(start start work work work work work work cancel amend amend sweep late purge)}
    ],
    node_env($node));
is($run->finish, 0, 'every client finishes') or diag $run->output;

my @deadlocks = slurp_file($node->logfile) =~ /deadlock detected.*(?:\n.*){0,8}/g;
is(scalar @deadlocks, 0, 'no deadlock') or diag $deadlocks[0];

sql("SET saga.time_shift = '$_ hours'; SELECT saga_sweep(10000), finish_all()") for 3 .. 6;
is(sql(q{SELECT string_agg(DISTINCT status, ' ') FROM saga_instances}), 'CANCELLED COMPLETED', 'every saga ends, in both ways');
is(sql(<<~"SQL"), '', 'the stock adds up, and what is sold belongs to sagas that completed');
    SELECT sku FROM saga_stock WHERE available + confirmed <> $stocked OR reserved <> 0 OR available < 0
    UNION ALL SELECT saga_id FROM saga_instances i LEFT JOIN saga_holds h USING (saga_id)
              WHERE (i.status = 'COMPLETED') <> (h.status IS NOT DISTINCT FROM 'confirmed')
    SQL
is(sql(<<~'SQL'), '', 'a cart completes if a parcel did, with its wrapping, and captures what shipped');
    SELECT cart.saga_id, cart.status, family.*, captured.data
    FROM saga_instances cart
    CROSS JOIN LATERAL (SELECT sum(amount) AS shipped, count(*) FILTER (WHERE definition = 'wrap') AS wrapped
                        FROM saga_instances WHERE parent_id = cart.saga_id AND status = 'COMPLETED') family
    LEFT JOIN saga_data captured ON (captured.saga_id, captured.command, captured.kind) = (cart.saga_id, 'capture', 'payload')
    WHERE cart.definition = 'cart' AND CASE cart.status WHEN 'COMPLETED' THEN wrapped <> 1 OR (to_jsonb(shipped) = captured.data) IS NOT TRUE
                                                        ELSE wrapped <> 0 OR shipped IS NOT NULL END
    SQL
is(sql(<<~'SQL'), '', 'no child has outlived its parent, and each row shows its state');
    SELECT saga_id FROM saga_instances WHERE definition <> 'cart' AND split_part(saga_id, '~>', 1) NOT IN (SELECT saga_id FROM saga_instances)
    UNION ALL SELECT id FROM (TABLE carts UNION ALL TABLE parcels) r JOIN saga_instances i ON saga_id = id WHERE r.state IS DISTINCT FROM i.state
    SQL
is(sql(q{SELECT count(*) > 0, (SELECT count(*) FROM carts) > (SELECT count(*) FROM saga_instances WHERE definition = 'cart')
         FROM saga_history WHERE event = 'amended'}), 't|t', 'carts were amended and purged meanwhile');

done_testing();
