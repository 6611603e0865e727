# Commands, replies and the relay in the native format, under the mock cluster's faults and our own.
use strict;
use warnings;

use HTTP::Tiny;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all sql);
use Saga::Test::Kafka;
use Test::More;

my $produce_api = 0;
my %code        = (
    unknown_topic       => 3,
    not_leader          => 6,
    too_large           => 10,
    not_enough_replicas => 19,
    topic_unauthorized  => 29,
    out_of_sequence     => 45,
);

my $kafka = Saga::Test::Kafka->start(qw(jobs replies dead events missing));
$kafka->order('topic_error', 'missing', $code{unknown_topic});
my $node  = start_node('main');

sub define {
    my ($name, %step) = @_;
    my $retry = { attempts => 1, delay => '50 ms' };
    my $steps = [ { name => 'job', queue => 'jobs', undo => undef, timeout => '5 minutes', retry => $retry, %step } ];
    return sql("SELECT saga_define('$name', ${\ literal({ steps => $steps })})");
}

sub history {
    my ($id) = @_;
    return sql("SELECT string_agg(event, ' ' ORDER BY version) FROM saga_history
                WHERE saga_id = '$id' AND command = 'job'");
}

sub succeed {
    my ($id, %headers) = @_;
    return $kafka->produce('replies', $id, { saga_id => $id, command => 'job', outcome => 'succeeded' }, %headers);
}

sub completes {
    my ($id, $name) = @_;
    return eventually_is($node, "SELECT status FROM saga_instances WHERE saga_id = '$id'", 'COMPLETED', $name);
}

sub committed { return $kafka->order('committed', 'saga-worker', 'replies') }

sub numbers {
    my (@records) = @_;
    return join ' ', map { decode_json($_->{payload})->{n} } @records;
}

sql(q{CREATE ROLE relay LOGIN; SELECT saga_grant('relay', 'worker')});
define('job');
define('hasty', timeout => '500 ms');
define('homeless', timeout => '1 second', queue => 'missing');
define('patient', retry => { attempts => 50, delay => '50 ms' });
define('hasty_twice', timeout => '1 second', retry => { attempts => 50, delay => '50 ms' });

my $metrics_port  = free_port();
my $configuration = <<"INI";
[worker]
metrics_listen = $metrics_port
[database]
conninfo = user=relay
[kafka]
brokers = ${\ $kafka->brokers}
reply_topics = replies
dead_letter_topic = dead
relay_topics = events
type_id.events = com.example.Event
producer.message.max.bytes = 20000
${\ $kafka->quick_settings}
[queue jobs]
connector = kafka
[queue missing]
connector = kafka
outage_after = 1
INI
my $worker = start_worker($node, $configuration);
sql(q{SELECT saga_start('homeless', 'homeless')});

subtest 'a command and its reply' => sub {
    my $trace = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';
    sql(qq{SELECT saga_start('job', '주문 1', '{"n": 123456789012345678901234.50}', '{"traceparent": "$trace"}')});
    my ($command) = $kafka->await_records(1, 'jobs', '주문 1');
    like($command->{payload}, qr/"payload":\{"n": 123456789012345678901234\.50\}/, 'numbers are exact');
    is($command->{headers}{traceparent}, $trace, 'the trace goes along');
    succeed('주문 1', saga_attempt => 1);
    completes('주문 1', 'the reply completes the saga');
    is(sql(q{SELECT attempt FROM saga_history WHERE event = 'succeeded'}), 1, 'under the attempt in its header');
};

subtest 'a topic that is missing at first' => sub {
    $worker->wait_for_output(qr/"missing"[^\n]*Unknown topic/);
    $kafka->order('topic_error', 'missing', 0);
    is(scalar $kafka->await_records(1, 'missing'), 1, 'gets its command once it is there');
    like(history('homeless'), qr/^retry( retry)*$/, 'at the cost of no attempt');
};

subtest 'replies that cannot be recorded' => sub {
    sql(q{SELECT saga_start('job', 'behind')});
    $kafka->await_records(1, 'jobs', 'behind');
    $kafka->produce('replies', 'behind', '<html>', origin => 'hotel');
    $kafka->produce('replies', 'behind', { saga_id => 'nobody', command => 'job', outcome => 'succeeded' });
    $kafka->produce('replies', 'behind', 'x' x 30_000);
    succeed('behind');
    completes('behind', 'hold up no later reply');

    my %letters = map { substr($_->{payload} // 'none', 0, 1) => $_ } $kafka->await_records(3, 'dead');
    is_deeply([ @{ $letters{'<'} }{qw(key payload)}, @{ $letters{'<'}{headers} }{qw(origin saga_error)} ],
        [ 'behind', '<html>', 'hotel', 'the reply is not a JSON object' ], 'become dead letters, as they were');
    like($letters{'{'}{headers}{saga_error}, qr/nobody/, 'also one for a saga that does not exist');
    like($letters{n}{headers}{saga_source}, qr{^replies/\d/\d+$}, 'one that is too large leaves its place');

    $kafka->order('fail', $produce_api, $_) for 0, $code{topic_unauthorized};    # 0 lets the reply in
    $kafka->produce('replies', 'refused', '[]');
    $worker->wait_for_output(qr/could not write a dead letter[^\n]*authorization/);
    is(($kafka->await_records(1, 'dead', 'refused'))[0]{payload}, '[]', 'one that Kafka refuses is sent again');
};

subtest 'replies with odd fields' => sub {
    my %replies = (
        soon   => '"outcome": "pending", "retry_after": "soon"',
        bare   => '"outcome": "pending", "retry_after": 30',
        long   => '"outcome": "succeeded", "event_id": "' . ('e' x 1000) . q{"},
        final  => '"outcome": "succeeded", "retry_after": "soon"',
        number => '"outcome": "succeeded", "event_id": 7',
        bytes  => qq("outcome": "succeeded", "event_id": "a\\u0000\xff", "result": "b\\u0000\xff"),
    );
    for my $id (sort keys %replies) {
        sql("SELECT saga_start('job', '$id')");
        $kafka->await_records(1, 'jobs', $id);
    }
    $kafka->produce('replies', $_, qq({"saga_id": "$_", "command": "job", $replies{$_}})) for sort keys %replies;
    completes(final  => 'a success needs no valid delay');
    completes(number => 'an event id may be a number');
    completes(bytes  => 'NUL and bad UTF-8 lose no outcome');
    my %faulty = (soon => 'retry_after', bare => 'retry_after', long => 'event_id');
    like(($kafka->await_records(1, 'dead', $_))[0]{headers}{saga_error}, qr/$faulty{$_}/, "$_: is a dead letter that names the field")
        for sort keys %faulty;
    unlike($worker->output, qr/round trip failed/, 'and fails no statement');
};

subtest 'errors from a broker' => sub {
    $kafka->order('fail', $produce_api, $code{$_}) for qw(not_leader not_enough_replicas);
    sql(q{SELECT saga_start('job', 'transient')});
    is(scalar $kafka->await_records(1, 'jobs', 'transient'), 1, 'passing ones are retried by the client');
    is(history('transient'), q{}, 'and leave no mark');

    $kafka->order('fail', $produce_api, $code{topic_unauthorized});
    sql(q{SELECT saga_start('job', 'unauthorized')});
    $kafka->await_records(1, 'jobs', 'unauthorized');
    is(history('unauthorized'), 'retry', 'a refusal is retry, and costs no attempt');

    $kafka->order('fail', $produce_api, $code{out_of_sequence});
    sql(q{SELECT saga_start('patient', 'fatal')});
    $worker->wait_for_output(qr/"level":"error"[^\n]*Fatal error/);
    is(scalar $kafka->await_records(1, 'jobs', 'fatal'), 1, 'a producer is replaced after a fatal error');

    sql(q{SELECT saga_start('job', 'large', jsonb_build_object('x', repeat('x', 30000)))});
    eventually_is($node, q{SELECT kind FROM saga_cases WHERE saga_id = 'large'}, 'error', 'a command that is too large opens a case');
};

subtest 'an acknowledgement that comes too late' => sub {
    $kafka->order('delay', 2500);
    sql(q{SELECT saga_start('hasty_twice', 'slow')});
    poll('an outcome', sub { history('slow') });
    $kafka->order('delay', 0);
    like(history('slow'), qr/^unknown/, 'is unknown');
    is(($kafka->await_records(1, 'jobs', 'slow'))[0]{headers}{saga_attempt}, 1, 'and rightly so');
    succeed('slow');
    completes('slow', 'the saga goes on');
};

subtest 'an outage of the cluster' => sub {
    $kafka->order('down');
    sql(q{SELECT saga_start('hasty', 'outage-' || n) FROM generate_series(1, 4) AS n;
          SELECT saga_emit('events', 'outage', jsonb_build_object('n', n)) FROM generate_series(1, 3) AS n});
    $worker->wait_for_output(qr/provider seems down[^\n]*"jobs"/);
    poll('every report', sub { 4 == grep { history("outage-$_") } 1 .. 4 });
    like(history('outage-1'), qr/^retry( retry)*$/, 'a command that never left is retry');
    sql(q{SELECT saga_cancel('outage-1')});
    $kafka->order('up');
    for my $id (map {"outage-$_"} 2 .. 4) {
        cmp_ok(($kafka->await_records(1, 'jobs', $id))[0]{headers}{saga_attempt},
            '>', 1, "$id is sent afterwards, and never under the lease that had ended");
    }
    is(scalar $kafka->records('jobs', 'outage-1'), 0, 'one that was cancelled meanwhile is never sent');
    is(numbers($kafka->await_records(3, 'events', 'outage')), '1 2 3', 'events wait, in order');
};

subtest 'the relay' => sub {
    $kafka->order('fail', $produce_api, $code{not_enough_replicas}) for 1 .. 2;
    sql(q{SELECT saga_emit('events', 'k' || n % 3, jsonb_build_object('n', n)) FROM generate_series(1, 240) AS n});
    for my $key (0 .. 2) {
        is(numbers($kafka->await_records(80, 'events', "k$key")),
            join(' ', grep { $_ % 3 == $key } 1 .. 240), "the events of key $key come once, in order");
    }
    my %ids = map { $_->{headers}{saga_event_id} => 1 } $kafka->records('events');
    is(scalar keys %ids, 243, 'each under an id of its own');

    sql(q{SELECT saga_emit('events', 'typed', '{"n": 1}');
          SELECT saga_emit('events', 'typed', '{"n": 2}', '{"__TypeId__": "Own", "tenant": "가"}')});
    is_deeply([ map { [ @{ $_->{headers} }{qw(__TypeId__ tenant)} ] } $kafka->await_records(2, 'events', 'typed') ],
        [ [ 'com.example.Event', undef ], [ 'Own', '가' ] ], "an event's headers go along, and win");

    sql(q{SELECT saga_emit('events', 'stuck', jsonb_build_object('n', 1, 'x', repeat('x', 30000)));
          SELECT saga_emit('events', 'stuck', '{"n": 2}'); SELECT saga_emit('events', 'free', '{"n": 3}')});
    is(numbers($kafka->await_records(1, 'events', 'free')), 3, 'an event that fails holds up no other key');
    $worker->wait_for_output(qr/could not publish an event[^\n]*too large/);
    is(numbers($kafka->await_records(1, 'events', 'stuck')), 2, 'nor, if Kafka can never take it, its own');
    eventually_is($node,
        q{BEGIN; SET LOCAL saga.time_shift = '1 hour';
          SELECT topic, key, length(payload ->> 'x') FROM saga_claim_events('{events, refused:events}'); ROLLBACK},
        'refused:events|stuck|30000', 'it is kept whole, and all the others are acknowledged');
    like(sql(q{SET saga.time_shift = '2 minutes'; SELECT h FROM saga_health h WHERE NOT ok}), qr/refused:events/, 'as saga_health shows');
};

subtest 'metrics' => sub {
    poll('the offsets', sub { committed() == 13 });
    my $metrics = HTTP::Tiny->new(proxy => undef, http_proxy => undef)->get("http://127.0.0.1:$metrics_port/metrics");
    like($metrics->{content}, qr/^saga_worker_kafka_replies_total\{.*"dead_letter"\} [4-9]$/m, 'count dead letters');
    like($metrics->{content}, qr/^saga_worker_kafka_events_total\{.*"published"\} 247$/m, 'and events');
};

subtest 'offsets wait for the database' => sub {
    $node->stop;
    succeed('transient');
    $worker->wait_for_output(qr/"transient"[^\n]*"unavailable"/);
    is(committed(), 13, 'none is committed while it is down');
    $worker->kill9;
    $node->start;
    $worker = start_worker($node, $configuration);
    completes('transient', 'so the next worker reads the reply again');
    is($worker->stop, 0, 'the worker ends cleanly');
    is(committed(), 14, 'with its offsets committed');
};

$worker = start_worker($node, $configuration =~ s/^\[kafka\]$/[kafka]\nproducer.linger.ms = 300/mr);

subtest 'a batch over the size limit of its topic' => sub {
    $kafka->order('fail', $produce_api, $code{too_large});
    sql(q{SELECT saga_start('job', 'batch-' || n) FROM generate_series(1, 30) AS n});
    my @records;
    poll('every command', sub { (@records = grep { $_->{key} =~ /^batch/ } $kafka->records('jobs')) == 30 });
    is((grep { $_->{headers}{saga_attempt} == 1 } @records), 30, 'is blamed on none of its commands');

    $kafka->order('fail', $produce_api, $code{too_large});
    sql(q{SELECT saga_emit('events', 'batch-' || n, '{}') FROM generate_series(1, 30) AS n});
    poll('every event', sub { 30 == grep { $_->{key} =~ /^batch/ } $kafka->records('events') });
    unlike($worker->output, qr/could not publish/, 'nor of its events');

    $kafka->order('fail', $produce_api, $code{too_large}) for 1, 2;
    sql(q{SELECT saga_start('job', 'refused alone')});
    eventually_is($node, q{SELECT kind FROM saga_cases WHERE saga_id = 'refused alone'}, 'error', 'one that is refused alone opens a case');
};

subtest 'replies that cannot be recorded yet' => sub {
    my $application = start_program([ 'psql', '-c', "BEGIN; SELECT saga_assign('batch-1', 'me')", '-c', 'SELECT pg_sleep(600)' ], node_env($node));
    my $sleeper     = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    poll('the lock', sub { sql("SELECT count(*) $sleeper") });
    my $reply = sub { $kafka->produce('replies', 'one partition', { saga_id => $_[0], command => 'job', outcome => 'succeeded' }) };
    $reply->('batch-1');
    $worker->wait_for_output(qr/"batch-1"[^\n]*"refused"/);
    $reply->('batch-2');
    completes('batch-2', 'a locked saga holds up no later reply');
    $reply->('early');
    $worker->wait_for_output(qr/"early"[^\n]*"invalid"/);
    sql(q{SELECT saga_start('job', 'early')});
    completes('early', 'one that overtook its saga\'s start is applied');
    is(committed(), 14, 'no offset passes the locked one');
    sql("SELECT pg_terminate_backend(pid) $sleeper");
    completes('batch-1', 'which is applied in the end');
    $application->finish;
    is($worker->stop, 0, 'the worker ends cleanly');
    is(committed(), 17, 'with every offset committed');
};

done_testing();
