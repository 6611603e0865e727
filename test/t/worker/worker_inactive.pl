# The log, /healthz and /metrics say when a database is inactive.
use strict;
use warnings;

use JSON::PP;
use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Worker qw(:all);
use Test::More;

my $sandbox = Saga::Test::Sandbox->start;
my ($active, $restored) = map { start_node($_) } qw(active restored);
for my $node ($active, $restored) {
    define_step($node, 'payment');
}
$restored->safe_psql('postgres', q{SELECT saga_deactivate('a restore')});
start_saga($active,   'payment', 'on-a');
start_saga($restored, 'payment', 'on-b');

my $worker = start_ready_worker($active, <<"END");
[database a]
[database b]
conninfo = "${\ $restored->connstr('postgres')}"
[queue payment]
url = ${\ $sandbox->url}/payment
END

sub changes {
    return join ', ', map {"$_->{database} $_->{level} $_->{message}"} grep { $_->{message} =~ /active$/ } log_entries($worker);
}

$worker->wait_for_output(qr/database is inactive.*saga_activate/);
eventually_is($active, completed('on-'), 1, 'the active database is served');
is(health($worker), '200 inactive', '/healthz says so, and stays 200 for the sake of webhooks');
is_deeply(decode_json(http_client()->get("$worker->{status_url}/healthz")->{content})->{databases},
    { a => 'up', b => 'inactive' }, 'and names the database');
is(metric($worker, 'database_inactive{database="b"}'), 1, 'as does a metric');

my $trips = metric($worker, 'round_trips_total{database="b",result="ok"}');
poll('another round trip', sub { metric($worker, 'round_trips_total{database="b",result="ok"}') > $trips });
is(changes(),                'b error database is inactive', 'it is logged once');
is($sandbox->ledger('on-b'), q{},                            'nothing is charged meanwhile');

$restored->safe_psql('postgres', q{SELECT saga_activate('reconciled')});
eventually_is($restored, completed('on-'), 1, 'after saga_activate the work goes on');
is(scalar $sandbox->rows('/ledger', 'on-b'), 1,        'with one charge');
is(health($worker),                          '200 ok', 'and all is well');

$active->safe_psql('postgres', q{SELECT saga_deactivate('a snapshot')});
$worker->wait_for_output(qr/database is inactive","database":"a"/);
is(changes(), 'b error database is inactive, b info database is active, a error database is inactive', 'each change is logged');

is($worker->stop, 0, 'the worker stops cleanly');
done_testing();
