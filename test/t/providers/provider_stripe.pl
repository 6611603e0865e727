# Stripe's own ways: 3-D Secure, webhooks, voids, bounced refunds, and keys and holds that expire.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
my $held    = 'authorize 45000 KRW';
my $paid    = "$held, capture 45000 KRW";
my @secure  = (payment_method => 'pm_card_threeDSecure2Required');
my $day_ms  = 86_400_000;

is(
    $shop->sql(
        "SELECT saga_define('$_', ${\ literal(PostgreSQL::Test::Utils::slurp_file(\"examples/providers/$_.json\"))})"),
    1,
    "the example $_ is a valid definition"
) for qw(stripe toss easypost stripe_easypost stripe_checkout);
$shop->define('quick',        'stripe');
$shop->define('quick_ship',   'stripe_easypost');
$shop->define('patient',      'stripe', delay => '1 hour');
$shop->define('patient_ship', 'stripe', delay => '1 hour', ship => 1);

my $odd_id = "주문 \"1\"&amount=1\n/?";
$shop->order('stripe', $odd_id);
$shop->order('quick',  'polled',    @secure);
$shop->order('quick',  'abandoned', @secure);
$sandbox->fault(saga_id => 'unshippable', action => 'buy', fault => 'decline');
$shop->order('quick_ship', 'unshippable');
$sandbox->fault(saga_id => 'intent-lost', action => $_, fault => 'drop_reply') for qw(create update capture);
$shop->order('quick', 'intent-lost');
$sandbox->fault(saga_id => 'in-transit', action => 'confirm', fault => 'delay_request', ms => 60_000, times => 0);
$shop->order('quick', 'in-transit');
$sandbox->fault(saga_id => 'day-old', action => 'confirm', fault => 'drop_reply');
$sandbox->fault(saga_id => 'day-old', action => 'retrieve', fault => 'error', status => 403, skip => 1, times => 0);
$shop->order('quick', 'day-old');

for my $saga_id (qw(slow-refund bounced)) {
    $sandbox->fault(saga_id => $saga_id, service => 'shipping', fault => 'decline');
    $sandbox->fault(saga_id => $saga_id, action  => 'refund',   fault => 'pending');
    $shop->order('patient_ship', $saga_id);
    $shop->await_event($saga_id, 'capture.undo pending');
}

$shop->reaches($odd_id,       'COMPLETED', $paid, 'the example as it is, with an id that is awkward in a form');
$shop->reaches('intent-lost', 'COMPLETED', $paid, 'every other reply is lost');
$shop->reaches('unshippable', 'CANCELLED label_rejected', "$held, cancel 45000 KRW", 'a hold is voided, not refunded');

$shop->await_event($_, 'payment pending') for qw(polled abandoned);
like($shop->data('polled', 'payment', 'redirect_url'),
    qr{^https://bank[.]invalid/}, '3-D Secure: the result says where to go');
$sandbox->settle('polled', 1);
$shop->reaches('polled', 'COMPLETED', $paid, '3-D Secure, found by a lookup');

$shop->await_event('in-transit', 'payment unknown');
$shop->sql("SELECT saga_cancel('$_')") for qw(abandoned in-transit);
$shop->reaches($_, 'CANCELLED cancelled', q{}, "cancelled while $_") for qw(abandoned in-transit);
$sandbox->settle('abandoned', 1);
is($sandbox->ledger('abandoned'), q{}, '3-D Secure after the cancel charges nothing');

$shop->await_event('day-old', 'payment retry');
$sandbox->control(POST => '/clock', { ms => 2 * $day_ms });
is(($sandbox->requests('in-transit', action => 'confirm'))[0]{status}, 400, 'a confirmation after the undo is refused');
$sandbox->control(DELETE => '/faults');
$shop->reaches('day-old', 'COMPLETED', $paid, 'a lost reply that is looked up after its key has expired');
is(scalar $sandbox->requests('day-old', action => 'confirm'), 1, 'with no second confirmation');

# From here on no lookup falls due, and each event comes twice.
$shop->subscribe('stripe', copies => 2);
$shop->order('patient', $_, @secure) for qw(approved failed);
$shop->await_event($_, 'payment pending') for qw(approved failed);
$sandbox->settle('approved', 1);
$sandbox->settle('failed',   0);
$shop->reaches('approved', 'COMPLETED',                  $paid, '3-D Secure, told by a webhook');
$shop->reaches('failed',   'CANCELLED payment_rejected', q{},   'failed 3-D Secure, told by a webhook');

$sandbox->fault(saga_id => 'late-500', action => 'confirm', fault => 'stored_error', ms => $day_ms);
$shop->order('patient', 'late-500');
$shop->await_event('late-500', 'payment absent');
$sandbox->settle('late-500', 1);
$shop->reaches('late-500', 'COMPLETED', $paid, 'Stripe completes a payment after its 500');

$sandbox->fault(saga_id => 'inflated', action => 'confirm', fault => 'wrong_amount');
$shop->order('patient', 'inflated');
$shop->await_event('inflated', 'payment reversed');
$shop->await_webhooks;
$shop->reaches('inflated', 'NEEDS_REVIEW payment_reversed', 'authorize 45001 KRW', 'a webhook with another amount');
$shop->sql(q{SELECT saga_resolve('inflated', 'payment', 'succeeded', 'the capture takes only what is due')});
$shop->reaches('inflated', 'COMPLETED', 'authorize 45001 KRW, capture 45000 KRW', 'an operator lets it go on');

$shop->reaches('slow-refund', 'COMPENSATING shipping_rejected', $paid, 'a pending refund');
$sandbox->settle('slow-refund', 1);
$shop->reaches('slow-refund', 'CANCELLED shipping_rejected', "$paid, refund 45000 KRW", 'a refund, told by a webhook');
$sandbox->settle('bounced', 0);
$shop->await_webhooks;
is($shop->cases('bounced'), 'conflict capture.undo', 'a refund that bounces opens a case');

$sandbox->fault(saga_id => 'lapsed', action => 'capture', fault => 'error', status => 403);
$shop->order('patient', 'lapsed');
$shop->await_event('lapsed', 'capture retry');
$sandbox->control(POST => '/clock', { ms => 7 * $day_ms });
$shop->await_webhooks;
is($sandbox->ledger('lapsed'), "$held, lapse 45000 KRW", 'a hold lapses');
is($shop->cases('lapsed'),     'conflict payment',       'and opens a case');
is($shop->cases($_),           q{},                      "$_ has no case") for qw(approved failed late-500 slow-refund);
is($sandbox->control(GET => '/webhooks')->{refused}, 0,  'every genuine webhook was accepted');

$shop->order('patient', 'forged', @secure);
$shop->await_event('forged', 'payment pending');
$shop->subscribe('stripe', secret => 'whsec_other');
$sandbox->settle('forged', 1);
poll('a refusal', sub { $sandbox->control(GET => '/webhooks')->{refused} });
$shop->reaches('forged', 'PAYMENT_PENDING', $held, 'a webhook under another secret');

is(scalar(grep { $_->{action} eq 'search' } @{ $sandbox->control(GET => '/requests') }), 0, 'search was never used');
$shop->finish;
