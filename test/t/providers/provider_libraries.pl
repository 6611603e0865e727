# The official stripe and standardwebhooks packages, as clients and signers that share no code with ours.
use strict;
use warnings;

use JSON::PP;
use Saga::Test qw(:all);
use Saga::Test::Shop;
use Saga::Test::Worker qw(define_step http_client);
use Test::More;

my $json = JSON::PP->new->latin1->canonical;

sub run_node {
    my (@arguments) = @_;
    my $program = start_program([ 'node', @arguments ]);
    BAIL_OUT($program->output) if $program->finish != 0;
    return $json->decode($program->output =~ /^([{].*)$/m);
}

# Posts $body under the headers that the library makes for $signed.  Returns the status.
sub deliver {
    my ($url, $signer, $signed, $body) = @_;
    my $headers = run_node('test/node/sign.mjs', @{$signer}, temp_file($signed));
    return http_client()->post($url, { headers => $headers, content => $body // $signed })->{status};
}

subtest 'Stripe\'s library uses the sandbox' => sub {
    my $sandbox = Saga::Test::Sandbox->start;
    my $invalid = 'StripeInvalidRequestError';
    is_deeply(
        run_node('test/node/stripe_client.mjs', $sandbox->url),
        {
            metadata         => '주문 1&2',
            decline          => 'StripeCardError 402 card_declined',
            secondCard       => 'requires_capture',
            captured         => 1500,
            refunds          => [500],
            refunded         => 500,
            refundOfTooMuch  => "$invalid 400",
            cancelOfCaptured => "$invalid 400 payment_intent_unexpected_state",
            keyReused        => 'StripeIdempotencyError 400',
            unknownParameter => "$invalid 400 parameter_unknown",
            smallAmount      => "$invalid 400 amount_too_small",
            unknownIntent    => "$invalid 404 resource_missing",
            standard         => 'succeeded',
            events           => [
                qw(charge.refunded payment_intent.amount_capturable_updated payment_intent.payment_failed
                    payment_intent.succeeded refund.created refund.updated)
            ],
        },
        'it understands every reply, and both libraries accept the sandbox\'s signatures'
    );
    is($sandbox->ledger('주문 1&2'), 'authorize 1999 USD, capture 1500 USD, refund 500 USD', 'the ledger agrees');
    is(scalar $sandbox->requests('주문 1&2', action => 'refund', status => 200), 2, 'though it sent the refund twice');
};

my $shop = Saga::Test::Shop->start;

subtest 'the worker takes events that Stripe\'s library signs' => sub {
    $shop->define('stripe', 'stripe', pack => 1);
    $shop->order('stripe', 'o-1');
    $shop->await_event('o-1', 'capture succeeded');

    my $refund = $shop->sandbox->stripe(POST => 'refunds', payment_intent => $shop->data('o-1', 'intent', 'id'));
    my $event  = JSON::PP->new->latin1->pretty->encode(
        { id => 'evt_1', type => 'refund.created', data => { object => { %{$refund}, description => '환불' } } });
    my $url = $shop->webhook_url('stripe');
    is(deliver($url, [qw(stripe whsec_other 0)],  $event),             401, 'not under another secret');
    is(deliver($url, [qw(stripe whsec_shop 600)], $event),             401, 'nor ten minutes old');
    is(deliver($url, [qw(stripe whsec_shop 0)],   $event, "$event\n"), 401, 'nor changed');
    is($shop->cases('o-1'),                                            q{}, 'those do nothing');
    is(deliver($url, [qw(stripe whsec_shop 0)], $event),               200, 'a genuine one is taken');
    is($shop->cases('o-1'), 'conflict payment', 'and stops the order');
};

subtest 'Standard Webhooks, both ways' => sub {
    my ($secret, $other) = map { 'whsec_' . $_ x 8 } qw(c2hv b3Ro);
    my $service = start_program([ 'node', 'test/node/standard_service.mjs', $secret ])->wait_for_output(qr{^(http://\S+)\n}m);
    my $address = '127.0.0.1:' . free_port();
    my $worker  = start_worker($shop->node, <<"CONFIGURATION", SECRET => $secret, OTHER => $other, no_proxy => q{*});
[worker]
webhook_listen = $address
[queue signed]
url = $service
signing_secret = env:SECRET
webhook_secret = env:SECRET
[queue missigned]
url = $service
signing_secret = env:OTHER
CONFIGURATION
    for my $queue (qw(signed missigned)) {
        define_step($shop->node, $queue, retry => { delay => '1 hour', max_delay => '1 hour' });
        $shop->sql("SELECT saga_start('$queue', '$queue', '{\"name\": \"김민준\"}')");
    }
    $shop->comes_to('missigned', 'CANCELLED call_rejected', 'the library refuses a command under another secret');
    $shop->await_event('signed', 'call pending');
    is($shop->data('signed', 'call', 'verified'), '{"name": "김민준"}', 'and verifies one under its own');

    my $url    = "http://$address/webhooks/signed";
    my $report = $json->encode({ saga_id => 'signed', command => 'call', outcome => 'succeeded', result => { by => '은행' } });
    is(deliver($url, [ 'standard', $other,  0 ],   $report), 401, 'the worker refuses a report under another secret');
    is(deliver($url, [ 'standard', $secret, 600 ], $report), 401, 'and an old one');
    is(deliver($url, [ 'standard', $secret, 0 ],   $report), 200, 'and takes a genuine one');
    $shop->comes_to('signed', 'COMPLETED', 'which finishes the saga');
    is($worker->stop, 0, 'that worker stops');
};

$shop->finish;
