# What the HTTP connector puts on the wire, and what it makes of the answers.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $keys = PostgreSQL::Test::Utils::tempdir();
for my $name (qw(server client)) {
    system_or_bail(qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1),
        '-subj', "/CN=$name", '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', "$keys/$name.key", '-out', "$keys/$name.crt");
}

my $node    = start_node('main');
my $service = Saga::Test::Service->start;
my $secure  = Saga::Test::Service->start(
    SSL_cert_file => "$keys/server.crt", SSL_key_file => "$keys/server.key",
    SSL_ca_file => "$keys/client.crt", SSL_verify_mode => 3);
my $signing_secret = 'whsec_c2lnbmluZyBzZWNyZXQgb2YgdGhpcyB0ZXN0';
my $token          = 'tok_4f9a1c77';
my $identity       = "cert_file = $keys/client.crt\nkey_file = $keys/client.key";

define_step($node, $_) for qw(plain tls untrusted misnamed anonymous);
define_step($node, 'short', timeout => '1 second', retry => { attempts => 100, delay => '10 ms', max_delay => '10 ms' });
my $worker = start_ready_worker($node, <<"INI", TENANT => 'corner-shop', SIGNING => $signing_secret, AUTHORIZATION => "Bearer $token");
log_level = debug
[queue plain]
url = ${\ $service->url}/commands?a=b
signing_secret = env:SIGNING
header.Authorization = env:AUTHORIZATION
header.X-Tenant = env:TENANT
outage_after = 100
[queue short]
url = ${\ $service->url}
[queue tls]
url = ${\ $secure->url}
ca_file = $keys/server.crt
$identity
[queue untrusted]
url = ${\ $secure->url}
$identity
[queue misnamed]
url = ${\ ($secure->url =~ s/127.0.0.1/localhost/r)}
ca_file = $keys/server.crt
$identity
[queue anonymous]
url = ${\ $secure->url}
ca_file = $keys/server.crt
INI

subtest 'a request' => sub {
    my $id    = "주문 \"1\"\r\nX-Injected: yes";
    my $trace = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';
    $node->safe_psql('postgres', <<"SQL");
SELECT saga_start('plain', ${\ literal($id)}, '{"exact": 12345678901234567890.10}', '{"traceparent": "$trace"}')
SQL
    eventually_is($node, outcomes_of($id), 'succeeded', 'is answered');

    my ($call) = $service->calls(qr/Injected/);
    my $headers = $call->{headers};
    is($call->{path},             '/commands?a=b', 'the URL is as configured');
    is($call->{command}{saga_id}, $id,             'the id is data in the body');
    is($headers->{'x-injected'},  undef,           'and in the headers');
    like($call->{body}, qr/12345678901234567890[.]10/, 'numbers are exact');
    is($headers->{'idempotency-key'}, qq{"$call->{command}{idempotency_key}"}, 'Idempotency-Key');
    is_deeply([ @{$headers}{qw(traceparent authorization ce-specversion ce-type)} ],
        [ $trace, "Bearer $token", '1.0', 'saga.command.call' ], 'trace, own and CloudEvents headers');
    is($headers->{'webhook-signature'},
        standard_signature($signing_secret, @{$headers}{qw(webhook-id webhook-timestamp)}, $call->{body}), 'signed');
    is_deeply([ map { "$_->{command} $_->{outcome}" } grep { ($_->{saga_id} // q{}) eq $id } log_entries($worker) ],
        ['call succeeded'], 'the log names saga and command');
};

subtest 'a payload that only PostgreSQL can parse' => sub {
    $node->safe_psql('postgres', q{SELECT saga_start('plain', 'vast', '{"n": 1e400}')});
    eventually_is($node, outcomes_of('vast'), 'succeeded', 'is sent');
    like(($service->calls(qr/^vast/))[0]{body}, qr/"n": 10{400}\}/, 'as it is');
};

subtest 'answers' => sub {
    start_saga($node, 'plain', 'refused', { status => 402, body => { outcome => 'rejected' } });
    start_saga($node, 'plain', 'flaky', { status => 404 }, { status => 500 }, {});
    start_saga($node, 'plain', 'moved', { status => 307, headers => { Location => '/elsewhere' } }, {});
    start_saga($node, 'plain', 'later', { status => 429, headers => { 'Retry-After' => 600 } });
    start_saga($node, 'plain', 'echoed', { status => 403, echo => 'authorization' }, {});
    start_saga($node, 'plain', 'corner-shop/1');
    start_saga($node, 'plain', 'ids', { body => qq[{"outcome": "succeeded", "result": {"id": "corner-shop-17", "by": "tok\\u005f4f9a1c77"}}] });
    start_saga($node, 'plain', 'torn', { body => 'x', hang_up => 1 }, {});
    eventually_is($node, outcomes_of('refused'), 'rejected',                'an explicit refusal');
    eventually_is($node, outcomes_of('flaky'),   'retry unknown succeeded', '404, 500, 200');
    eventually_is($node, outcomes_of('moved'),   'unknown succeeded',       'a redirect is doubt');
    is((grep { $_->{path} eq '/elsewhere' } $service->requests), 0, 'and is not followed');
    eventually_is($node, "SELECT attempt, due_at > now() + '9 min' FROM saga_outbox WHERE saga_id = 'later'", '1|t', 'Retry-After');
    eventually_is($node, data_of('echoed', "data ->> 'body'"), q{*} x length "Bearer $token", 'an echoed secret is masked');
    eventually_is($node, outcomes_of('corner-shop/1'), 'succeeded', 'but an id is reported whole');
    eventually_is($node, data_of('ids', "data ->> 'id', data ->> 'by'"), 'corner-shop-17|************', 'a success loses only credentials');
    like($worker->output, qr/a credential was masked in a result.*"ids"/, 'and the log says so');
    eventually_is($node, outcomes_of('torn'), 'unknown succeeded', 'a hang-up is doubt');
};

subtest 'a kept connection that dies' => sub {
    start_saga($node, 'plain', 'kept', { status => 404 }, { hang_up => 1 }, {});
    eventually_is($node, outcomes_of('kept'), 'retry unknown succeeded', 'is doubt too');
    is_deeply([ map { $_->{command}{attempt} } $service->calls(qr/^kept/) ], [ 1, 2, 3 ], 'and nothing is resent unseen');
};

subtest 'the lease, with the database a day ahead' => sub {
    shift_time($node, '1 day');
    start_saga($node, 'short', 'silent', { hold => 1 }, {});
    eventually_is($node, completed('silent'), 1, 'a call ends with its lease');

    # On a busy machine, other attempts may outlast so short a lease too.
    like($node->safe_psql('postgres', outcomes_of('silent')), qr/^(retry )*unknown ((retry|unknown) )*succeeded$/, 'in doubt');
    like($node->safe_psql('postgres', q{SELECT data FROM saga_data WHERE saga_id = 'silent'}), qr/timed out/, 'by a timeout');
};

subtest 'a claim whose commit outlasts its lease, with the database a day behind' => sub {
    shift_time($node, '-1 day');
    $node->safe_psql('postgres', <<'SQL');
CREATE TABLE note ();
CREATE FUNCTION slow_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1.1); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER slow_commit AFTER INSERT ON note INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow_commit();
CREATE FUNCTION take_note(jsonb) RETURNS jsonb LANGUAGE sql AS 'INSERT INTO public.note DEFAULT VALUES RETURNING $1';
SELECT saga_define('slow', '{"steps": [{"name": "first", "queue": "plain", "undo": null},
                                           {"name": "note", "function": "public.take_note", "undo": null},
                                           {"name": "last", "queue": "short", "undo": null, "timeout": "1 second"}]}');
SELECT saga_start('slow', 'slow');
SQL
    eventually_is($node, completed('slow'), 1, 'the saga completes');
    my @attempts = map { $_->{attempt} } grep { $_->{step} eq 'last' } map { $_->{command} } $service->calls(qr/^slow/);
    cmp_ok($attempts[0], '>', 1, 'but the attempt that came with the slow commit is never sent');
    like($worker->output, qr/the lease ended before the call could start/, 'and the log says why');
};

subtest 'TLS' => sub {
    start_saga($node, $_, $_) for qw(tls untrusted misnamed anonymous);
    eventually_is($node, outcomes_of('tls'), 'succeeded', 'a custom CA and a client certificate');
    for my $id (qw(untrusted misnamed)) {
        eventually_is($node, data_of($id, "data ->> 'error' ~ 'certificate'"), 't', "$id: the certificate is refused");
        like($node->safe_psql('postgres', outcomes_of($id)), qr/^retry( retry)*$/, "$id: which is no doubt");
    }
    eventually_is($node, data_of('anonymous', "data ? 'error'"), 't', 'without a client certificate it fails');
    is_deeply([ map { $_->{command}{saga_id} } $secure->calls(qr/./) ], ['tls'], 'only one request got through');

    start_saga($node, 'tls', 'long', { long => 300_000 });
    eventually_is($node, data_of('long', "length(data ->> 'text')"), 300_000, 'a body of many records comes whole');
};

is($worker->stop, 0, 'the worker stops');
unlike($worker->output . $node->safe_psql('postgres', 'TABLE saga_data'), qr/$token|$signing_secret/, 'no secret is in a log or a table');

subtest 'a thousand calls in flight over TLS' => sub {
    plan skip_all => 'AddressSanitizer keeps freed memory' if $ENV{SAGA_SANITIZED};
    my $silent = start_program([ 'test/worker/silent.pl', "$keys/server.crt", "$keys/server.key" ]);
    my $url    = $silent->wait_for_output(qr/^(https.*)\n/m);
    my $busy   = start_ready_worker($node, "[queue crowd]\nurl = $url\nca_file = $keys/server.crt\nconcurrency = 1000\nconnect_timeout = 5m");
    define_step($node, 'crowd', timeout => '1 hour');
    start_sagas($node, 'crowd', 'crowd', 1000);
    $silent->wait_for_output(qr/^holding 1000$/m);

    my ($peak_kb) = slurp_file("/proc/${\ $busy->pid}/status") =~ /^VmHWM:\s*(\d+)/m;
    note "peak resident memory: $peak_kb kB";

    cmp_ok($peak_kb, '<=', 100 * 1024, 'in at most 100 MB');
    $_->kill9 for $busy, $silent;
};

done_testing();
