# The worker and its databases: signals, restarts, locks, PgBouncer and shards.
use strict;
use warnings;

use List::Util qw(uniq);
use Saga::Test qw(:all);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node    = start_node('main');
my $other   = start_node('other');
my $service = Saga::Test::Service->start;
my $queue   = "[queue q]\nurl = ${\ $service->url}\nconcurrency = 4\n";
define_step($_, 'q', timeout => '10 minutes') for $node, $other;

sub hold_calls {
    my ($prefix, $started, $in_flight) = @_;
    $service->switch(release => 0);
    start_sagas($node, 'q', $prefix, $started, { hold => 1 });
    return poll('calls in flight', sub { $service->calls(qr/^$prefix/) == $in_flight });
}

sub sent_once_each {
    my ($prefix, $count) = @_;
    my @ids = map { $_->{command}{saga_id} } $service->calls(qr/^$prefix/);
    return is_deeply([ scalar @ids, scalar uniq @ids ], [ $count, $count ], 'each was sent once');
}

subtest 'SIGTERM drains' => sub {
    my $worker = start_ready_worker($node, $queue);
    hold_calls('term', 6, 4);
    $worker->signal('TERM');
    $worker->wait_for_output(qr/draining/);
    is(health($worker), '503 draining', 'as /healthz says');
    $service->switch(release => 1);
    is($worker->finish,                                 0, 'it exits cleanly');
    is($node->safe_psql('postgres', completed('term')), 4, 'with the calls in flight reported');
    is($node->safe_psql('postgres', 'SELECT count(*), count(worker) FROM saga_outbox'), '2|0', 'and no more claimed');
};

subtest 'a worker that is cut short loses nothing' => sub {
    my $impatient = start_ready_worker($node, "drain_timeout = 100ms\n$queue");
    eventually_is($node, completed('term'), 6, 'the next worker takes the rest');
    hold_calls('cut', 8, 4);
    is($impatient->stop, 1, 'drain_timeout ends it, with a failure');
    my $killed = start_ready_worker($node, $queue);
    poll('four more calls', sub { $service->calls(qr/^cut/) == 8 });
    $killed->kill9;

    $service->switch(release => 1);
    shift_time($node, '11 minutes');
    $node->safe_psql('postgres', 'SELECT saga_sweep()');
    my $worker = start_ready_worker($node, $queue);
    eventually_is($node, completed('cut'), 8, 'after the leases, another finishes');
    is(scalar(uniq map { $_->{headers}{'idempotency-key'} } $service->calls(qr/^cut/)), 8, 'under the same keys');
    $worker->stop;
};

subtest 'a database that crashes' => sub {
    my $worker = start_ready_worker($node, $queue);
    hold_calls('crash', 10, 4);
    $node->stop('immediate');
    $service->switch(release => 1);
    poll('the outage to show', sub { health($worker) eq '503 down' });
    $node->start;
    eventually_is($node, completed('crash'), 10, 'gets its reports when it is back');
    sent_once_each('crash', 10);
    is($worker->stop, 0, 'the worker stops');
};

subtest 'a saga that the application keeps locked' => sub {
    my $worker = start_ready_worker($node, $queue);
    hold_calls('lock', 10, 4);
    my ($locked) = map { $_->{command}{saga_id} } $service->calls(qr/^lock/);
    my $application = start_program([ 'psql', '-c', "BEGIN; SELECT saga_assign('$locked', 'me')", '-c', 'SELECT pg_sleep(600)' ], node_env($node));
    my $sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually_is($node, "SELECT count(*) $sleeper", 1, 'is locked');
    $service->switch(release => 1);
    eventually_is($node, completed('lock'), 9, 'holds up no other');
    $node->safe_psql('postgres', "SELECT pg_terminate_backend(pid) $sleeper");
    eventually_is($node, completed('lock'), 10, 'and its own report is kept');
    sent_once_each('lock', 10);
    $application->finish;
    is($worker->stop, 0, 'the worker stops');
};

subtest 'serialization failures and deadlocks' => sub {
    $node->safe_psql('postgres', <<'SQL');
CREATE SEQUENCE tries;
CREATE FUNCTION collide(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('public.tries') <= 6 THEN
        RAISE 'collision' USING errcode = CASE currval('public.tries') % 2 WHEN 0 THEN '40001' ELSE '40P01' END;
    END IF;
    RETURN '{}';
END $$;
SELECT saga_define('collide', '{"steps": [{"name": "call", "queue": "q", "undo": null},
                                          {"name": "local", "function": "public.collide", "undo": null}]}');
SQL
    my @workers = map { start_ready_worker($node, $queue, PGOPTIONS => '-c default_transaction_isolation=serializable') } 1, 2;
    start_sagas($node, 'collide', 'collide', 40);
    eventually_is($node, completed('collide'), 40, 'are retried, by two workers at once');
    sent_once_each('collide', 40);
    is($_->stop, 0, 'the worker stops') for @workers;
};

subtest 'PgBouncer in transaction mode, and a role with no more than worker access' => sub {
    $node->safe_psql('postgres', "CREATE ROLE courier LOGIN; SELECT saga_grant('courier', 'worker')");
    my $port    = free_port();
    my $bouncer = start_program([ 'pgbouncer', temp_file(<<"INI") ], PATH => "$ENV{PATH}:/usr/sbin");
[databases]
postgres = host=${\ $node->host} port=${\ $node->port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = trust
auth_file = ${\ temp_file(qq{"courier" ""\n})}
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
INI
    $bouncer->wait_for_output(qr/process up/);
    my @workers = map { start_ready_worker($node, "[database]\nconninfo = host=127.0.0.1 port=$port user=courier\n$queue") } 1, 2;
    start_sagas($node, 'q', 'pooled', 40);
    eventually_is($node, completed('pooled'), 40, 'two workers share three connections');
    sent_once_each('pooled', 40);
    is($_->stop, 0, 'the worker stops') for @workers;
    is_deeply([ grep { $_->{level} ne 'info' } map { log_entries($_) } @workers ], [], 'without a complaint');
    $bouncer->kill9;
};

subtest 'shards' => sub {
    my ($port, $secret) = (free_port(), 'whsec_dGVzdA==');
    my $worker = start_ready_worker($node, <<"INI", SECRET => $secret);
webhook_listen = $port
[database a]
conninfo = ${\ $node->connstr('postgres')}
[database b]
conninfo = ${\ $other->connstr('postgres')}
[queue q]
url = ${\ $service->url}
concurrency = 1
webhook_secret = env:SECRET
INI
    my $webhook = sub {
        my ($id, $now) = (@_, time);
        my $body = qq({"saga_id": "$id", "command": "call", "outcome": "succeeded"});
        my %headers = ('webhook-id' => $id, 'webhook-timestamp' => $now, 'webhook-signature' => standard_signature($secret, $id, $now, $body));
        return http_client()->post("http://127.0.0.1:$port/webhooks/q", { content => $body, headers => \%headers })->{status};
    };
    my $pending = { status => 202, headers => { 'Retry-After' => 3600 } };
    start_saga($node,  'q', 'hook-a', $pending);
    start_saga($other, 'q', 'hook-b', $pending);
    start_sagas($_, 'q', 'both', 10) for $node, $other;
    eventually_is($_, completed('both'), 10, 'each is served') for $node, $other;

    my @backends = split /\n/, $other->safe_psql('postgres', "SELECT pid FROM pg_stat_activity WHERE query ~ '^(SELECT saga_wait|WITH turn|PREPARE)'");
    cmp_ok(kill('STOP', @backends), '>=', 1, 'the second is frozen');
    start_sagas($node, 'q', 'frozen', 10);
    eventually_is($node, completed('frozen'), 10, 'one that hangs delays no other');
    is($webhook->('hook-a'), 200, 'nor the other\'s webhooks');
    kill 'CONT', @backends;
    unlike($worker->output, qr/did not answer in time/, 'even before its timeout');

    $other->stop('immediate');
    start_sagas($node, 'q', 'alone', 10);
    eventually_is($node, completed('alone'), 10, 'nor does one that is down');
    is($webhook->('hook-b'), 503,            'whose webhooks are asked for again');
    is(health($worker),      '200 degraded', 'as /healthz says');
    $other->start;
    poll('the shard', sub { health($worker) eq '200 ok' });
    is($webhook->('hook-b'), 200, 'and reach it when it is back');
    is($_->safe_psql('postgres', completed('hook')), 1, 'each webhook found its shard') for $node, $other;
    is($worker->stop, 0, 'the worker stops');
};

done_testing();
