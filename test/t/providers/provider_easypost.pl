# EasyPost has no idempotency key: whatever is lost or late, an order gets one label.
use strict;
use warnings;

use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
my $label   = 'buy 733 USD';

$shop->define('label', 'easypost');
$shop->define('order', 'stripe_easypost');

my %faults = (
    'shipment-lost' => [ service => 'shipping', action => 'create', fault => 'drop_reply' ],
    'reply-lost'    => [ action  => 'buy',      fault  => 'drop_reply' ],
    'never-arrived' => [ action  => 'buy',      fault  => 'drop_request' ],
    'hung-up'       => [ action  => 'buy',      fault  => 'hang_up' ],
    'overtaken'     => [ action  => 'buy',      fault  => 'delay_request', ms     => 60_000 ],
    'timed-out'     => [ action  => 'buy',      fault  => 'pending',       ms     => 4000 ],
    'no-funds'      => [ action  => 'buy',      fault  => 'error',         status => 402 ],
);

for my $saga_id (sort keys %faults) {
    $sandbox->fault(saga_id => $saga_id, @{ $faults{$saga_id} });
    $shop->order('order', $saga_id);
}
$sandbox->fault(saga_id => 'dearer',      action => 'buy',    fault => 'wrong_amount');
$sandbox->fault(saga_id => 'refund-lost', action => 'refund', fault => 'drop_reply');
$shop->order('label', $_) for qw(dearer refunded refund-lost denied);
$shop->order('label', 'ups',        carrier => 'UPS');
$shop->order('label', 'weightless', parcel  => { weight => 0 });

$shop->reaches($_, 'COMPLETED', "authorize 45000 KRW, $label, capture 45000 KRW", $_) for sort keys %faults;
is(scalar $sandbox->requests('reply-lost', action => 'buy'), 1, 'a lost reply is looked up, not bought again');
like($shop->data('reply-lost', 'label', 'tracking_code'), qr/^TRACK/, 'and the lookup gives the tracking code');
$sandbox->control(POST => '/clock', { ms => 60_000 });
is(($sandbox->requests('overtaken', fault => 'delay_request'))[0]{status}, 422, 'an overtaken purchase is refused');

$shop->reaches('ups',        'SHIPPING_CREATED',            'buy 1290 USD', 'a chosen carrier');
$shop->reaches('weightless', 'CANCELLED shipment_rejected', q{},            'a parcel that EasyPost refuses');
$shop->await_event('dearer', 'label reversed');
is($shop->cases('dearer'), 'conflict label', 'another price than the quote opens a case');
is($sandbox->ledger('dearer'), 'buy 734 USD', 'and buys no second label');

for my $saga_id (qw(refunded refund-lost denied)) {
    $shop->await_event($saga_id, 'label succeeded');
    $shop->sql("SELECT saga_cancel('$saga_id')");
    $shop->await_event($saga_id, 'label.undo pending');
    $shop->reaches($saga_id, 'COMPENSATING cancelled', "$label, refund 733 USD", "$saga_id, while the carrier decides");
}
$sandbox->settle('denied', 0);
$sandbox->control(POST => '/clock', { ms => 15 * 86_400_000 });
for my $saga_id (qw(refunded refund-lost)) {
    $shop->reaches($saga_id, 'CANCELLED cancelled', "$label, refund 733 USD, refunded 733 USD", $saga_id);
    is(scalar $sandbox->requests($saga_id, action => 'refund'), 1, "$saga_id: asked once");
}
$shop->reaches('denied', 'NEEDS_REVIEW cancelled', "$label, refund 733 USD", 'a refund that the carrier denies');

$shop->finish;
