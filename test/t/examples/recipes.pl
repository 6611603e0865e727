# The recipes that need more than one database or process.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all sql);
use Saga::Test::Sandbox;
use Test::More;

my $node = start_node('main');

sub create_service {
    my ($database, $recipe) = @_;
    sql("CREATE DATABASE $database");
    sql("CREATE EXTENSION saga_ext;\n\\i examples/recipes/$recipe", $database);
    return;
}

sub comes_to {
    my ($id, $expected, $name) = @_;
    return eventually_is($node, "SELECT concat_ws(' ', state, reason) FROM saga_instances WHERE saga_id = '$id'",
        $expected, $name);
}

subtest 'a worker in Python' => sub {
    my $sandbox = Saga::Test::Sandbox->start;
    $sandbox->fault(saga_id => 'lost',     fault => 'drop_reply');
    $sandbox->fault(saga_id => 'declined', fault => 'decline');
    sql(<<~'SQL');
        SELECT saga_define('pay', '{"steps": [{"name": "charge", "queue": "cards", "lookup": "find", "pivot": true}]}');
        SELECT saga_start('pay', id, '{"amount": 1999, "currency": "USD"}') FROM unnest('{fine, lost, declined}'::text[]) id;
        SQL

    # Debian's own interpreter is the one that has python3-psycopg2.
    my $worker =
        start_program([ '/usr/bin/python3', 'examples/recipes/worker.py', 'cards', $sandbox->url . '/payment' ],
        node_env($node), no_proxy => q{*});
    comes_to('fine',     'COMPLETED',                 'a payment');
    comes_to('lost',     'COMPLETED',                 'one whose reply is lost');
    comes_to('declined', 'CANCELLED charge_rejected', 'one that is declined');
    is($sandbox->ledger($_, change => 1), 'charge 1999 USD', "$_: charged once") for qw(fine lost);
    is($sandbox->ledger('declined', change => 1), q{}, 'declined: not charged');
    $worker->stop;
};

subtest 'inventory as a service' => sub {
    create_service('inventory', 'inventory_service.sql');
    sql(q{SELECT saga_restock('A', 2)}, 'inventory');
    sql('\i examples/recipes/inventory_order.sql');
    my $worker = start_worker($node, slurp_file('examples/recipes/inventory.conf'));

    my $stock = sub { sql(q{SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock}, 'inventory') };
    my $order = sub {
        my ($id) = @_;
        sql(qq{SELECT saga_start('remote_stock_order', '$id', '{"items": [{"sku": "A", "quantity": 1}]}')});
    };
    my $reserve = sub {
        my ($id) = @_;
        $order->($id);
        poll('a reservation', sub { sql("SELECT 1 FROM saga_outbox WHERE saga_id = '$id' AND command = 'payment'") });
    };

    $reserve->($_) for qw(paid unpaid);
    is($stock->(), '0/2/0', 'two orders hold the two units');
    $order->('third');
    comes_to('third', 'CANCELLED reserve_rejected', 'a third is refused');
    sql(q{SELECT saga_advance('paid', 'payment', 'succeeded'), saga_advance('unpaid', 'payment', 'rejected')});
    comes_to('paid',   'COMPLETED',                  'one is paid');
    comes_to('unpaid', 'CANCELLED payment_rejected', 'the other is not');
    is($stock->(), '1/0/1', 'its unit is back');

    $reserve->('slow');
    sql(q{SET saga.time_shift = '16 minutes'; SELECT saga_sweep()}, 'inventory');
    sql(q{SELECT saga_advance('slow', 'payment', 'succeeded')});
    eventually_is($node, q{SELECT action FROM saga_claim('{payments}')}, 'refund', 'a lost hold brings a refund');
    sql(q{SELECT saga_advance('slow', 'payment.undo', 'succeeded')});
    comes_to('slow', 'CANCELLED confirm_rejected', 'and no sale');
    is($stock->(), '1/0/1', 'and the stock does not grow');
    $worker->stop;
};

subtest 'choreography' => sub {
    create_service($_, "choreography_$_.sql") for qw(shop wallet);

    my $deliver_twice = sub {
        my ($from, $topic, $to, $handler) = @_;
        for my $event (@{ query_json($node, "SELECT id, payload FROM saga_claim_events('{$topic}')", $from) }) {
            sql("SELECT $handler('$event->{id}', ${\ literal($event->{payload})});" x 2, $to);
            sql("SELECT saga_ack_events('{$event->{id}}')",                              $from);
        }
    };

    sql(q{INSERT INTO wallets VALUES ('c1', 100)},                     'wallet');
    sql(q{SELECT place_order(1, 'c1', 30), place_order(2, 'c1', 80)}, 'shop');
    $deliver_twice->(qw(shop orders wallet on_order));
    $deliver_twice->(qw(wallet payments shop on_payment));
    is(sql('SELECT id, status FROM orders ORDER BY id', 'shop'), "1|approved\n2|rejected", 'each order has its answer');
    is(sql('SELECT balance FROM wallets', 'wallet'), 70, 'the wallet paid once');
};

done_testing();
