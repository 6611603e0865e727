# The webhook listener: signatures, limits, and no 200 before the commit.
use strict;
use warnings;

use IO::Select;
use IO::Socket::INET;
use JSON::PP;
use Saga::Test qw(:all);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node    = start_node('main', conf => "synchronous_commit = off\nwal_writer_delay = 10s");
my $service = Saga::Test::Service->start;
my $secret  = 'whsec_d2ViaG9vayBzZWNyZXQgb2YgdGhpcyB0ZXN0';
my $port    = free_port();
my $worker  = start_ready_worker($node, <<"INI", SECRET => $secret);
webhook_listen = $port
[queue q]
url = ${\ $service->url}
webhook_secret = env:SECRET
[queue unsigned]
url = ${\ $service->url}
INI

sub send_bytes {
    my ($bytes) = @_;
    my $socket = IO::Socket::INET->new("127.0.0.1:$port") or BAIL_OUT("could not connect: $!");
    print {$socket} $bytes;
    return $socket;
}

sub send_webhook {
    my ($saga_id, %with) = @_;
    my %request = (
        path => '/webhooks/q', id => "event-$saga_id", time => time, secret => $secret,
        body => encode_json({ saga_id => $saga_id, command => 'call', outcome => 'succeeded', result => { id => 7 } }),
        %with);
    return send_bytes(join "\r\n", "POST $request{path} HTTP/1.0", "Webhook-Id: $request{id}",
        "Webhook-Timestamp: $request{time}", 'Webhook-Signature: ' . standard_signature(@request{qw(secret id time body)}),
        'Content-Length: ' . length $request{body}, q{}, $request{body});
}

# As in "200 applied".
sub answer {
    my ($socket) = @_;
    local $/ = undef;
    return join q{ }, <$socket> =~ /\AHTTP\S+ (\d+).*"message":"(.*)"/s;
}

my $stalled = send_bytes("POST /webhooks/q HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\n{");

define_step($node, 'q');
start_sagas($node, 'q', 's', 3, { status => 202, headers => { 'Retry-After' => 3600 } });
eventually_is($node, "SELECT count(*) FROM saga_history WHERE event = 'pending'", 3, 'three calls are pending');

like(answer(send_webhook('s-1', secret => 'whsec_b3RoZXI=')),     qr/^401 .*does not match/,    'another secret');
like(answer(send_webhook('s-1', time   => time - 400)),           qr/^401 .*five minutes/,      'an old signature');
like(answer(send_webhook('s-1', path   => '/webhooks/unsigned')), qr/^401 .*no webhook_secret/, 'a queue with no secret');
like(answer(send_webhook('s-1', path   => '/webhooks/none')),     qr/^404/,                     'no such queue');
like(answer(send_webhook('s-1', body   => '{"saga_id": "s-1"}')), qr/^400/,                     'a body that is no report');
like(answer(send_bytes("GET /webhooks/q HTTP/1.0\r\n\r\n")),      qr/^405/,                     'GET');
like(answer(send_bytes("GET /metrics HTTP/1.0\r\n\r\n")),         qr/^404/,                     'no metrics on this port');
like(answer(send_bytes("POST /webhooks/q HTTP/1.0\r\nContent-Length: 1048577\r\n\r\n")), qr/^413/, 'too large, by its header');
like(answer(send_bytes("POST /webhooks/q HTTP/1.1\r\nHost: h\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    . "100001\r\n" . ('x' x 0x100001) . "\r\n0\r\n\r\n")), qr/^413/, 'too large, in chunks');
is($node->safe_psql('postgres', completed('s')), 0, 'none of them moved a saga');

is(answer(send_webhook('s-1')), '200 applied', 'a genuine webhook');
is($node->safe_psql('postgres', "SELECT event_id FROM saga_inbox WHERE saga_id = 's-1'"), 'event-s-1', 'is committed by then');
is(answer(send_webhook('s-1')),      '200 duplicate', 'sent again');

subtest 'a webhook that cannot be applied' => sub {
    my $unapplied = sub { metric($worker, 'webhooks_unapplied{queue="q"}') };
    $node->safe_psql('postgres', q{SELECT saga_define('deposit', '{"steps": [{"name": "call", "wait": "1 hour"}]}')});
    like(answer(send_webhook('early')), qr/^503 .*no such saga/, 'is not acknowledged before its saga starts') for 1, 2;
    is($unapplied->(), 1, 'and shows once in the metrics');
    start_saga($node, 'deposit', $_) for qw(early misspelt locked echo);
    eventually_is($node, completed('early'), 1, 'it is applied without being sent again');
    is(answer(send_webhook('early')), '200 duplicate', 'and then acknowledged');

    my $body = sub { encode_json({ command => 'call', outcome => 'succeeded', @_ }) };
    like(answer(send_webhook('misspelt', body => $body->(saga_id => 'misspelt', command => 'Call'))), qr/^503/, 'nor is a misspelt command');
    is(decode_json(http_client()->get("$worker->{status_url}/healthz")->{content})->{unapplied_webhooks}, 1, 'which stays in /healthz');
    like($worker->output, qr/report was not applied.*"misspelt".*"error":".*Call/, 'with the cause in the log');

    my $application = start_program([ 'psql', '-c', "BEGIN; SELECT saga_assign('locked', 'me')", '-c', 'SELECT pg_sleep(600)' ], node_env($node));
    my $sleeper     = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    poll('the lock', sub { $node->safe_psql('postgres', "SELECT count(*) $sleeper") });
    like(answer(send_webhook('locked')), qr/^503/, 'nor one that the database refuses');
    $node->safe_psql('postgres', "SELECT pg_terminate_backend(pid) $sleeper");
    eventually_is($node, completed('locked'), 1, 'which is applied once the lock is gone');
    $application->finish;

    is(answer(send_webhook('echo', body => '{"saga_id": "echo", "command": "call", "outcome": "succeeded", "attempt": "1", "result": [18446744073709551615, 1.10]}')),
        '200 applied', 'an attempt in quotes is no fault');
    is($node->safe_psql('postgres', data_of('echo', 'data')), '[18446744073709551615, 1.10]', 'and a result keeps its numbers');
};

my $list = '[' . join(q{,}, ('1') x 400_000) . ']';
is(answer(send_webhook('s-2', body => qq({"saga_id":"s-2","command":"call","outcome":"succeeded","result":$list}))),
    '200 applied', 'a result too large for the database loses no outcome');

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE noted (saga_id text REFERENCES noted DEFERRABLE INITIALLY DEFERRED, id text PRIMARY KEY);
CREATE FUNCTION note(command jsonb) RETURNS jsonb LANGUAGE sql
    AS $$ INSERT INTO public.noted VALUES ('missing', 'x') RETURNING '{}'::jsonb $$;
SELECT saga_define('doomed', '{"steps": [{"name": "call", "wait": "1 hour"},
                                         {"name": "note", "function": "public.note", "undo": null}]}');
SELECT saga_start('doomed', 'doomed');
SQL
like(answer(send_webhook('doomed')), qr/^503/, 'a report that is applied but whose commit fails gets no 200');

$node->safe_psql('postgres', 'CHECKPOINT');
$node->stop('immediate');
like(answer(send_webhook('s-3')), qr/^503/, 'with the database down, the sender is told to try again');
$node->start;
poll('the database', sub { health($worker) eq '200 ok' });
is(answer(send_webhook('s-3')), '200 applied', 'and then it is recorded');
crash_node($node);
is($node->safe_psql('postgres', completed('s-3')), 1, 'for good, even with synchronous_commit off');
is(metric($worker, 'webhooks_total{queue="q",status="401"}'), 2, 'refusals are counted');

ok(IO::Select->new($stalled)->can_read(60) && !sysread($stalled, my $byte, 1), 'a request that never ends is cut off');
is($worker->stop, 0, 'the worker stops');

done_testing();
