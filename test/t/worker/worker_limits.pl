# Concurrency, rate, outages, and what an idle worker does.
use strict;
use warnings;

use List::Util qw(max);
use Saga::Test qw(:all);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;
use Time::HiRes qw(time);

my $node     = start_node('main');
my $service  = Saga::Test::Service->start;
my $unsteady = Saga::Test::Service->start;

define_step($node, $_, timeout => '5 minutes') for qw(slow quick paced);
define_step($node, $_, retry => { attempts => 1 }) for qw(unsteady closed);
define_step($node, 'fronted', retry => { attempts => 3 });
define_step($node, 'poisoned', retry => { attempts => 4, delay => '10 ms' });
my $worker = start_ready_worker($node, <<"INI");
[queue slow]
url = ${\ $service->url}
concurrency = 3
[queue quick]
url = ${\ $service->url}
concurrency = 4
[queue paced]
url = ${\ $service->url}
rate = 20
[queue unsteady]
url = ${\ $unsteady->url}
concurrency = 2
[queue fronted]
url = ${\ $unsteady->url}
[queue poisoned]
url = ${\ $service->url}
[queue closed]
url = http://127.0.0.1:${\ free_port()}
concurrency = 1
INI
is(health($worker), '200 ok', 'healthy');

subtest 'a slow provider' => sub {
    start_sagas($node, 'slow', 'slow', 10, { hold => 1 });
    poll('three calls', sub { $service->calls(qr/^slow/) >= 3 });
    start_sagas($node, 'quick', 'quick', 50);
    eventually_is($node, completed('quick'), 50, 'starves no other queue');
    is(scalar $service->calls(qr/^slow/),                3, 'gets no more calls than its concurrency');
    is(metric($worker, 'calls_in_flight{queue="slow"}'), 3, 'as the metrics say');
    is($node->safe_psql('postgres', "SELECT count(worker) FROM saga_outbox WHERE queue = 'slow'"), 3, 'and no more are leased');
    $service->switch(release => 1);
    eventually_is($node, completed('slow'), 10, 'the rest follow');
    is(metric($worker, 'calls_total{queue="slow",outcome="succeeded"}'), 10, 'and are counted');
};

subtest 'a rate of 20 a second' => sub {
    my $began = time;
    start_sagas($node, 'paced', 'paced', 23);
    eventually_is($node, completed('paced'), 23, 'everything is sent');
    cmp_ok(max(map { $_->{at} } $service->calls(qr/^paced/)) - $began, '>=', 0.99, 'a burst of 3, then 20 in a second');
};

subtest 'an outage' => sub {
    $unsteady->switch(down => 1);
    start_sagas($node, 'unsteady', 'unsteady', 20);
    start_sagas($node, 'closed',   'closed',   3);
    poll('three probes', sub { 3 <= grep { $_->{method} eq 'GET' } $unsteady->requests });
    cmp_ok(scalar $unsteady->calls(qr/./), '<=', 4, 'is probed without commands');
    is(health($worker),                                  '200 degraded', 'shows in /healthz');
    is(metric($worker, 'provider_up{queue="unsteady"}'), 0,              'and in /metrics');
    $unsteady->switch(down => 0);
    eventually_is($node, completed('unsteady'), 20, 'and used up nobody\'s only attempt');
    like($node->safe_psql('postgres', outcomes_of('unsteady-1')), qr/^unknown .*succeeded$/, 'though a 503 is doubt');
    eventually_is($node, "SELECT string_agg(event || ' ' || status, ',') FROM saga_history WHERE saga_id LIKE 'closed%' AND version > 1",
        join(q{,}, ('retry RUNNING') x 3), 'a refused connection does not even cost the only attempt');
};

subtest 'an outage behind a proxy that answers the probes' => sub {
    $unsteady->switch(broken => 1);
    start_sagas($node, 'fronted', 'fronted', 2);
    poll('more calls than they have attempts', sub { $unsteady->calls(qr/^fronted/) > 6 });
    $unsteady->switch(broken => 0);
    eventually_is($node, completed('fronted'), 2, 'fails no saga');
};

subtest 'commands that always fail' => sub {
    start_saga($node, 'poisoned', 'lone', { status => 500 });
    eventually_is($node, outcomes_of('lone'), join(q{ }, ('unknown') x 4), 'one alone spends its attempts');
    eventually_is($node, "SELECT status FROM saga_instances WHERE saga_id = 'lone'", 'CANCELLED', 'and fails');
    start_sagas($node, 'quick', 'poison', 3, { status => 500 });
    $worker->wait_for_output(qr/action is failing.*"quick"/);
    start_sagas($node, 'quick', 'sound', 10);
    eventually_is($node, completed('sound'), 10, 'do not close a queue whose provider answers');
};
is($worker->stop, 0, 'the worker stops');

subtest 'an idle worker' => sub {
    define_step($node, 'idle');
    my $idle  = start_ready_worker($node, "[queue idle]\nurl = ${\ $service->url}");
    my $trips = sub { metric($idle, 'round_trips_total{database="default",result="ok"}') };
    my ($began, $before) = (time, $trips->());
    poll('three round trips', sub { $trips->() >= $before + 3 });
    cmp_ok(time - $began, '>=', 0.9, 'asks about once a second');
    eventually_is($node, "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query ~ '^SELECT saga_wait'",
        1, 'and sleeps in saga_wait between');
    is($idle->stop, 0, 'from which SIGTERM wakes it');
};

done_testing();
