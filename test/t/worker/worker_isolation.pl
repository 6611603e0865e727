# One failure stays small: a failing action, a throttled command, locked rows, slow function steps, and a
# database that cannot commit.  Each fault lasts until the test ends it, so nothing here is timed.
use strict;
use warnings;

use Saga::Test qw(:all sql);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node    = start_node('main', allows_streaming => 1);
my $service = Saga::Test::Service->start;
my $url     = $service->url;

# Runs the statement in a transaction that stays open until the returned function is called.
sub keep_open {
    my ($statement) = @_;
    my $session = start_program([ 'psql', '-c', "BEGIN; $statement", '-c', 'SELECT pg_sleep(600)' ], node_env($node), PGAPPNAME => 'keeper');
    my $keeper  = "FROM pg_stat_activity WHERE application_name = 'keeper' AND wait_event = 'PgSleep'";
    poll('the transaction', sub { sql("SELECT count(*) $keeper") });
    return sub { sql("SELECT pg_terminate_backend(pid) $keeper"); $session->finish };
}

my %refunds = (500 => { status => 500 }, 401 => { status => 401 }, silence => { hold => 1 });
for my $with (sort keys %refunds) {
    subtest "100 refunds that get $with" => sub {
        my $queue = "pay_$with";
        define_step($node, $queue, action => 'authorize');
        sql(<<"SQL");
SELECT saga_define('refund_$with', '{"steps": [{"name": "call", "queue": "$queue", "undo": "refund", "undo_retry": {"delay": "10 ms"}},
                                               {"name": "ship", "wait": "1 hour"}]}');
SELECT saga_start('refund_$with', id, ${\ literal({ refund => [ $refunds{$with} ] })}), saga_advance(id, 'call', 'succeeded'), saga_cancel(id)
FROM generate_series(1, 100) n, concat('bad-$with-', n) id;
SQL
        my $worker = start_ready_worker($node, "[queue $queue]\nurl = $url\nconcurrency = 8\ntimeout = 3s");
        $worker->wait_for_output(qr/action is failing.*"refund"/);
        start_sagas($node, $queue, "good-$with", 100);
        eventually_is($node, completed("good-$with"), 100, 'stop no payment');
        unlike($worker->output, qr/seems down/, 'and are no outage');
        is(metric($worker, qq{action_failing{queue="$queue",action="refund"}}), 1, 'they show in the metrics');
        is(health($worker), '200 degraded', 'and in /healthz');
        is(sql("SELECT count(*) FROM saga_instances WHERE saga_id LIKE 'bad-$with-%' AND status = 'COMPENSATING'"), 100, 'none is given up');
        $worker->kill9;
    };
}

subtest '100 refunds that hang for their whole lease' => sub {
    define_step($node, 'pay_hang', action => 'authorize');
    sql(<<"SQL");
SELECT saga_define('refund_hang', '{"steps": [{"name": "call", "queue": "pay_hang", "undo": "refund", "timeout": "1 hour"},
                                              {"name": "ship", "wait": "1 hour"}]}');
SELECT saga_start('refund_hang', id, ${\ literal({ refund => [ { hold => 1 } ] })}), saga_advance(id, 'call', 'succeeded'), saga_cancel(id)
FROM generate_series(1, 100) n, concat('hung-', n) id;
SQL
    my $worker = start_ready_worker($node, "[queue pay_hang]\nurl = $url\nconcurrency = 8");
    poll('the refunds', sub { $service->calls(qr/^hung-/) >= 6 });
    start_sagas($node, 'pay_hang', 'unhindered', 100);
    eventually_is($node, completed('unhindered'), 100, 'stop no payment');
    is(scalar $service->calls(qr/^hung-/), 6, 'since they get three quarters of the calls');
    is(sql(q{SELECT count(*) FROM saga_instances WHERE saga_id LIKE 'hung-%' AND status = 'COMPENSATING'}), 100, 'none is given up');
    $worker->kill9;
};

define_step($node, $_, timeout => '10 minutes') for qw(q other);
my $queues = "[queue q]\nurl = $url\n[queue other]\nurl = $url\n";
my $worker = start_ready_worker($node, $queues);

subtest 'a 429 with no Retry-After' => sub {
    define_step($node, 'other', retry => { attempts => 1 });
    start_saga($node, 'other', 'throttled', { status => 429 });
    poll('four calls', sub { $service->calls(qr/^throttled/) >= 4 });
    my @at = map { $_->{at} } $service->calls(qr/^throttled/);
    cmp_ok($at[$_] - $at[ $_ - 1 ], '>=', 2**($_ - 1), "wait $_ is twice as long, and costs no attempt") for 1 .. 3;
    sql(q{SELECT saga_cancel('throttled')});
};

subtest '20 of 400 order rows are locked' => sub {
    is($worker->stop, 0, 'the worker stops');
    sql(<<'SQL');
CREATE TABLE orders (id int PRIMARY KEY, status text);
SELECT saga_attach('orders', 'q', 'id', 'status', id_prefix => 'row-', start_on_insert => true);
INSERT INTO orders SELECT generate_series(1, 400);
SQL
    my $release = keep_open('SELECT FROM orders WHERE id % 20 = 0 FOR UPDATE');
    $worker = start_ready_worker($node, $queues);
    eventually_is($node, completed('row'), 380, 'the others finish');
    is(metric($worker, 'round_trips_total{database="default",result="error"}'), 0, 'and no statement waited for a lock');
    ok(poll('the gauge', sub { metric($worker, 'reports_held{database="default"}') == 20 }), 'the 20 outcomes are held');
    $release->();
    eventually_is($node, completed('row'), 400, 'and recorded in the end');
    is(scalar $service->calls(qr/^row/), 400, 'with no call repeated');
};

sql(<<'SQL');
CREATE TABLE gate (open boolean);
CREATE TABLE checked (id int REFERENCES checked (other) DEFERRABLE INITIALLY DEFERRED, other int UNIQUE);
CREATE FUNCTION gated(jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM public.gate) LOOP PERFORM pg_sleep(0.05); END LOOP;
    RETURN '{}';
END $$;
CREATE FUNCTION violate(jsonb) RETURNS jsonb LANGUAGE sql AS $$ INSERT INTO public.checked VALUES (1) RETURNING '{}'::jsonb $$;
SELECT saga_define(f, jsonb_build_object('steps', '[{"name": "call", "queue": "q", "undo": null, "timeout": "10 minutes"}]'::jsonb
                                                  || jsonb_build_object('name', 'local', 'function', 'public.' || f, 'undo', NULL)))
FROM unnest('{gated, violate}'::text[]) f;
SQL

subtest 'a slow function step' => sub {
    start_sagas($node, 'gated', 'gated', 5);
    poll('the function', sub { sql(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}) });
    start_sagas($node, 'other', 'beside', 50);
    eventually_is($node, completed('beside'), 50, 'delays no other queue');
    unlike($worker->output, qr/did not answer in time/, 'even before its timeout');
    sql('INSERT INTO gate VALUES (true)');
    eventually_is($node, completed('gated'), 5, 'and finishes');
};

subtest 'a report that keeps raising an error' => sub {
    start_saga($node, 'violate', 'violator');
    start_sagas($node, 'q', 'innocent', 20);
    eventually_is($node, completed('innocent'), 20, 'holds up no other');
    $worker->wait_for_output(qr/report is held.*"violator".*foreign key/);
    sql('INSERT INTO checked VALUES (NULL, 1)');
    eventually_is($node, completed('violator'), 1, 'and is recorded once the cause is gone');
    is(scalar $service->calls(qr/^violator/), 1, 'from its only call');
};

subtest 'a database that comes back read-only' => sub {
    start_saga($node, 'q', 'paid', { hold => 1 });
    poll('the call', sub { $service->calls(qr/^paid/) });
    sql(q{ALTER DATABASE postgres SET default_transaction_read_only = on});
    $node->restart;
    $service->switch(release => 1);
    $worker->wait_for_output(qr/"paid".*"succeeded"/);
    $worker->wait_for_output(qr/the database is read-only/);
    is(health($worker), '503 down', 'is down to the worker');
    sql(q{SET default_transaction_read_only = off; ALTER DATABASE postgres RESET default_transaction_read_only});
    eventually_is($node, outcomes_of('paid'), 'succeeded', 'gets the success once it takes writes');
    start_sagas($node, 'q', 'afterwards', 5);
    eventually_is($node, completed('afterwards'), 5, 'and work goes on');
};

subtest 'a synchronous standby that is away' => sub {
    is($worker->stop, 0, 'the worker stops');
    start_sagas($node, 'q', 'unreplicated', 100);
    sql(q{ALTER SYSTEM SET synchronous_standby_names = 'away'});
    $node->restart;
    $worker = start_ready_worker($node, $queues);
    $worker->wait_for_output(qr/is a synchronous standby away/);
    my $tries = sub { metric($worker, 'round_trips_total{database="default",result="error"}') };
    poll('several more tries', sub { $tries->() >= 8 });
    is(sql(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'}), 1, 'has one backend waiting, and gets no more');
    is(scalar $service->calls(qr/^unreplicated/), 0, 'no provider is called');
    sql('ALTER SYSTEM RESET synchronous_standby_names');
    $node->reload;
    eventually_is($node, completed('unreplicated'), 68, 'work goes on when it is back');
    sql(q{SET saga.time_shift = '11 minutes'; SELECT saga_sweep()});
    shift_time($node, '12 minutes');
    eventually_is($node, completed('unreplicated'), 100, 'and the one abandoned claim follows after its lease');
};
is($worker->stop, 0, 'the worker stops');

done_testing();
