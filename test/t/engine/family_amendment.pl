# An amendment takes a parent's stock and then its child's. It must not deadlock with a buyer who takes them in order.
use strict;
use warnings;

use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_shop(conf => 'deadlock_timeout = 100ms');
$node->safe_psql('postgres', <<~'SQL');
    SELECT saga_restock(sku, 10) FROM unnest('{A, B, C}'::text[]) sku;
    SELECT saga_define('wrap', '{"steps": [{"name": "paper", "hold": "$.input.items", "ttl": "1 hour"},
        {"name": "fold", "queue": "shipping", "undo": "unfold", "args": {}}, {"name": "used", "confirm": "paper"}]}');
    SELECT saga_define('gift', '{"steps": [{"name": "goods", "hold": "$.input.items", "ttl": "1 hour"},
        {"name": "wrap", "saga": "wrap", "args": "$.input.wrap"}, {"name": "sold", "confirm": "goods"}]}');
    SELECT saga_start('gift', 'g1', basket('C') || jsonb_build_object('wrap', basket('C')));

    -- The amendment stops here with B in hand, until the buyer has A.
    CREATE TABLE wraps (id text PRIMARY KEY);
    INSERT INTO wraps VALUES ('g1~>wrap');
    SELECT saga_attach('wraps', 'wrap', 'id');
    SQL

sub await_lock {
    my ($name) = @_;
    return poll("$name to wait", sub {
        $node->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE application_name = '$name' AND wait_event_type = 'Lock'");
    });
}

sub run_as {
    my ($name, $script) = @_;
    return start_program([ qw(psql -XAtq -v ON_ERROR_STOP=1 --file), temp_file("SET application_name = '$name'; $script") ], node_env($node));
}

my $gate = run_as('gate', <<~'SQL');
    BEGIN;
    SELECT FROM wraps FOR UPDATE;
    SELECT pg_advisory_lock(1);
    DO $$ BEGIN
        WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'buyer' AND wait_event_type = 'Lock') LOOP
            PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
        END LOOP;
    END $$;
    COMMIT;
    SQL
poll('the gate to close', sub { $node->safe_psql('postgres', q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'}) });
my $shop = run_as('shop', q{SELECT disposition FROM saga_amend('g1', basket('B') || jsonb_build_object('wrap', basket('A')))});
await_lock('shop');
my $buyer = run_as('buyer', q{SELECT outcome FROM saga_hold('both', basket('A', 'B') -> 'items')});
$_->finish for $gate, $shop, $buyer;

is($shop->output,  "applied\n", 'the amendment gives way, and goes through');
is($buyer->output, "held\n",    'and so does the buyer');
is($node->safe_psql('postgres', q{SELECT string_agg(sku || reserved, ' ' ORDER BY sku) FROM saga_stock}), 'A2 B2 C0', 'each has its stock once');

done_testing();
