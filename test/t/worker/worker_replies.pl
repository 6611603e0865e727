# Only a clear yes is a success, and results and settings arrive as they were written.
use strict;
use warnings;

use JSON::PP;
use Saga::Test qw(:all sql);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node     = start_node('main');
my $service  = Saga::Test::Service->start;
my $rest     = start_program([ 'node', 'test/node/idempotent_service.mjs' ]);
my $rest_url = $rest->wait_for_output(qr/^(http.*)\n/m);
my $worker   = start_ready_worker($node, <<"INI", QUOTED => '"from a file of variables"');
[queue "pay"]
url = "${\ $service->url}"
header.X-Shop = "Shop #2" # ours
header.X-Tag = '"v1"'
header.X-Cookie = a=1; b=2
header.X-Variable = env:QUOTED
[queue rest]
url = $rest_url/charges
url.refund = $rest_url/refunds
success = status
body = payload
[queue changing]
url = $rest_url/charges
success = status
INI

sub define_order {
    my ($name, %payment) = @_;
    my $payment = { name => 'payment', queue => $name, undo => 'refund', retry => { attempts => 2, delay => '10 ms' }, %payment };
    return sql("SELECT saga_define('$name', ${\ literal({ steps => [ $payment, { name => 'ship', queue => 'ship', pivot => \1 } ] })})");
}

sub ledger {
    my ($id) = @_;
    return grep { $_->{saga_id} eq $id } @{ decode_json(http_client()->get("$rest_url/ledger")->{content}) };
}

define_order($_) for qw(pay rest changing);

subtest 'a 200 that is no clear yes' => sub {
    my %bodies = (
        page   => '<html>Down for maintenance</html>',
        no     => '{"success": false}',
        case   => '{"Outcome": "rejected"}',
        notice => qq(Notice: undefined index\n{"outcome": "rejected"}),
        empty  => q{},
    );
    for my $id (sort keys %bodies) {
        start_saga($node, 'pay', $id, { body => $bodies{$id} });
        eventually_is($node, "SELECT count(*) FROM saga_history WHERE saga_id = '$id' AND command = 'payment' AND event = 'unknown'",
            2, "$id: is unknown");
    }
    is(sql(q{SELECT count(*) FROM saga_outbox WHERE queue = 'ship'}), 0, 'nothing is shipped');
    like($worker->output, qr/"saga_id":"page".*"error":"the reply is not JSON"/, 'the log says why');
    like($worker->output, qr/"saga_id":"empty".*set success = status/,           'and what to set');
};

subtest 'numbers' => sub {
    my $result = '{"fee": 19.90, "total": 12345678901234.56, "trace": 18446744073709551615, "payment_id": 1234567890123456789}';
    start_saga($node, 'pay', 'numbers', { body => qq({"outcome": "succeeded", "result": $result}) });
    eventually_is($node, data_of('numbers', 'data'), $result, 'are stored as they were sent');
    sql(q{SELECT saga_cancel('numbers')});
    poll('the refund', sub { $service->calls(qr/^numbers/) == 2 });
    like(($service->calls(qr/^numbers/))[1]{body}, qr/"result":\Q$result\E/, 'and reach the refund so');
};

is_deeply([ @{ ($service->calls(qr/^numbers/))[0]{headers} }{qw(x-shop x-tag x-cookie x-variable)} ],
    [ 'Shop #2', '"v1"', 'a=1; b=2', 'from a file of variables' ], 'quoted settings are sent as they were meant');

subtest 'a REST service behind idempotency middleware, whose first reply is lost' => sub {
    sql(q{SELECT saga_start('rest', 'rest', '{"amount": 19.90}'), saga_start('changing', 'changing')});
    eventually_is($node, outcomes_of('rest'),     'unknown succeeded', 'body = payload gets the stored answer');
    eventually_is($node, q{SELECT data ? 'id' FROM saga_data WHERE saga_id = 'rest' AND kind = 'result'}, 't', 'as the result');
    sql(q{SELECT saga_cancel('rest')});
    eventually_is($node, q{SELECT status FROM saga_instances WHERE saga_id = 'rest'}, 'CANCELLED', 'so does its undo');
    is_deeply([ map { "$_->{path} $_->{body}" } ledger('rest') ], [ '/charges {"amount":19.90}', '/refunds {"amount":19.90}' ],
        'one charge and one refund, each of the payload');
    poll('a second attempt', sub { ledger('changing') >= 2 });
    is((ledger('changing'))[1]{refused}, 'IDEMPOTENCY_FINGERPRINT_MISSMATCH', 'where the whole command would be refused');
};

subtest 'an undo with no URL of its own' => sub {
    define_order('rest', undo => 'void');
    start_saga($node, 'rest', 'void');
    eventually_is($node, outcomes_of('void'), 'unknown succeeded', 'the step is paid');
    sql(q{SELECT saga_cancel('void')});
    eventually_is($node, q{SELECT command, kind FROM saga_cases WHERE saga_id = 'void'}, 'payment.undo|error', 'opens a case at once');
    is(scalar ledger('void'), 1, 'and is no second charge');
};

is($worker->stop, 0, 'the worker stops');
$rest->kill9;

done_testing();
