# No provider is called before a synchronous standby has the claim. The second half shows why that is needed.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Saga::Test::Sandbox;
use Test::More;

my $sandbox = Saga::Test::Sandbox->start;
my $queues  = "[queue payments]\nurl = ${\ $sandbox->url}/payment\n[queue shipping]\nurl = ${\ $sandbox->url}/shipping\n";

# Returns a primary and a standby that is not running. Both have the order, and neither has claimed its payment.
sub cut_off_standby {
    my ($name, $standby_names) = @_;
    my $primary = start_node($name, allows_streaming => 1, conf => 'synchronous_commit = off');
    open_shop($primary);

    # So many lines that the claim's row leaves the server before the commit does.
    $primary->safe_psql('postgres', <<~"SQL");
        SELECT saga_restock('A', 1000);
        SELECT saga_start('order', '$name', basket(VARIADIC array_fill('A'::text, '{1000}')));
        SQL
    $primary->backup('base');
    $primary->append_conf('postgresql.conf', "synchronous_standby_names = '$standby_names'");
    $primary->restart;

    my $standby = PostgreSQL::Test::Cluster->new("${name}_standby");
    $standby->init_from_backup($primary, 'base', has_streaming => 1);
    return ($primary, $standby);
}

sub fail_over_and_cancel {
    my ($primary, $standby) = @_;
    $primary->stop('immediate');
    $standby->start;
    $standby->promote;
    return $standby->safe_psql('postgres', 'SELECT status FROM saga_cancel(' . literal($primary->name) . ')');
}

my ($primary, $standby) = cut_off_standby('synchronous', q{*});
my $worker = start_worker($primary, $queues);
eventually_is($primary, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'},
    1, 'the claim waits for the standby, although synchronous_commit is off');
is(fail_over_and_cancel($primary, $standby), 'CANCELLED', 'the promoted standby knows of no payment');
is($worker->stop, 0, 'the worker has outlived its server');
is(scalar $sandbox->requests('synchronous'), 0, 'and the provider was never called');

($primary, $standby) = cut_off_standby('asynchronous', q{});
$worker = start_worker($primary, $queues);
eventually_is($primary, 'SELECT status FROM saga_instances', 'COMPLETED', 'without that wait the order goes through');
is(fail_over_and_cancel($primary, $standby), 'CANCELLED', 'the promoted standby cancels it all the same');
is(scalar $sandbox->rows('/ledger', 'asynchronous', service => 'payment'), 1, 'and the charge stands, unknown to it');

done_testing();
