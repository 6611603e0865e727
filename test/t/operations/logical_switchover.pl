# Logical replication carries no sequences. After a switchover no id is drawn again, with no step by hand.
use strict;
use warnings;

use List::Util          qw(max min);
use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $blue  = start_shop(allows_streaming => 'logical');
my $green = start_node('green', extension => 0, allows_streaming => 'logical');

# Starts sagas, and delivers their events. Returns the ids of those, and the generations of their holds.
sub trade {
    my ($node, $prefix) = @_;
    my @ids = split /\n/, $node->safe_psql('postgres', <<~"SQL");
        SELECT FROM generate_series(1, 10) n, saga_start('order', '$prefix' || n, basket('A'));
        CREATE TEMP TABLE delivered AS SELECT id FROM saga_claim_events('{orders}', 1000);
        SELECT FROM saga_ack_events(ARRAY(TABLE delivered));
        TABLE delivered;
        SQL
    my @generations = split /\n/, $node->safe_psql('postgres', "SELECT generation FROM saga_holds WHERE saga_id ^@ '$prefix'");
    cmp_ok(min(scalar @ids, scalar @generations), '>=', 10, "$prefix: the orders are held and published");
    return { ids => \@ids, generations => \@generations };
}

sub follows {
    my ($later, $earlier, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    cmp_ok(min(@{ $later->{$_} }), '>', max(@{ $earlier->{$_} }), "$name: its $_ are new") for qw(ids generations);
    return;
}

sub subscribe {
    my ($subscriber, $publisher, $copies) = @_;
    $publisher->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');
    $subscriber->safe_psql('postgres',
        "CREATE SUBSCRIPTION switchover CONNECTION '${\ $publisher->connstr} dbname=postgres' PUBLICATION everything WITH (copy_data = $copies)"
    );
    $subscriber->poll_query_until('postgres', q{SELECT NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's'))})
        or BAIL_OUT('the first copy did not end');
    return;
}

sub switch_to {
    my ($subscriber, $publisher) = @_;
    $publisher->wait_for_catchup('switchover');
    $subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION switchover');
    return;
}

sub define {
    my ($node, $name) = @_;
    return $node->safe_psql('postgres', qq{SELECT saga_define('$name', '{"steps": [{"name": "nap", "sleep": "1 hour"}]}')});
}

# Stock that is spread over rows, as when buyers have met on it.
my $spread = q{INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) VALUES ('A', 1, 0, 0, 1) RETURNING bucket};

$blue->safe_psql('postgres', "SELECT saga_restock('A', 100); $spread; SELECT saga_sweep()");
my $first  = trade($blue, 'first');
my $schema = temp_file(q{});
$blue->command_ok([ qw(pg_dump postgres --schema-only --format=custom --file), $schema ], 'the schema is dumped');
$green->command_ok([ qw(pg_restore --dbname=postgres), $schema ], 'and restored');

subscribe($green, $blue, 'true');
define($blue, 'streamed');
switch_to($green, $blue);
is($green->safe_psql('postgres', 'SELECT saga_is_active()'), 't', 'the subscriber needs no activation');

# The way back is kept open, as is usual.
subscribe($blue, $green, 'false');
follows(trade($green, 'second'), $first, 'events that were delivered before the subscription left no row');
is(define($green, 'later'),                '1', 'saga_define works');
is($green->safe_psql('postgres', $spread), '2', 'and stock can be spread');

$green->safe_psql('postgres', q{SELECT setval(s, 4e15::bigint) FROM unnest('{saga.event_id, saga.hold_generation}'::regclass[]) s});
my $third = trade($green, 'third');
switch_to($blue, $green);
follows(trade($blue, 'fourth'), $third, 'a publisher whose clock was far ahead');
is(define($blue, 'last'), '1', 'saga_define works after the way back too');
is($blue->safe_psql('postgres', 'SELECT finish_all() UNION ALL SELECT miscounted()'), '40 COMPLETED', 'every order completes');

done_testing();
