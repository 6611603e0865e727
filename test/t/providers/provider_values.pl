# Values as SQL, drivers and people really give them, and what is said of those that cannot be used.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;

$shop->define($_, $_) for qw(stripe toss easypost);
$shop->define('one_try', 'easypost', delay => '1 hour');

my %amounts = (
    numeric => [ '67.96 * 100',      'usd', '6796 USD' ],
    bigint  => [ q{'6796'::text},    'USD', '6796 USD' ],
    driver  => [ q{'6796.00'::text}, 'USD', '6796 USD' ],
    rupiah  => [ '150000000',        'IDR', '150000000 IDR' ],
);
for my $name (sort keys %amounts) {
    my ($amount, $currency, $charged) = @{ $amounts{$name} };
    $shop->sql(<<"SQL");
SELECT saga_start('stripe', '$name', jsonb_build_object('amount', $amount, 'currency', '$currency',
    'payment_method', 'pm_card_visa', 'items', '[{"sku": "SKU-A", "quantity": 1}]'::jsonb))
SQL
    $shop->reaches($name, 'COMPLETED', "authorize $charged, capture $charged", "the amount $amount");
}
$shop->toss_order('toss', 'toss-text', amount => '45000.00');
$shop->reaches('toss-text', 'COMPLETED', 'confirm 45000 KRW', 'an amount as text, at Toss');

my %refused = (
    small    => [ qr/below the minimum/, amount   => 49, currency => 'USD' ],
    large    => [ qr/too large/,         amount   => 1_000_000_000_000 ],
    currency => [ qr/Invalid currency/,  currency => 'XYZ' ],
);
for my $name (sort keys %refused) {
    my ($why, @input) = @{ $refused{$name} };
    $shop->order('stripe', $name, @input);
    $shop->reaches($name, 'CANCELLED intent_rejected', q{}, "Stripe refuses: $name");
    like($shop->data($name, 'intent', 'error', 'error'), $why, 'and its reason is kept');
}
$shop->toss_order('toss', 'toss-small', amount => 99, checkout => { amount => 99 });
$shop->reaches('toss-small', 'CANCELLED payment_rejected', q{}, 'Toss refuses 99 won');

$shop->define('reasoned', 'toss', pack => 1, args => { payment => { cancel_reason => 'Sold out. ' x 30 } });
$shop->toss_order('reasoned', 'long-reason');
$shop->await_event('long-reason', 'payment succeeded');
$shop->sql(q{SELECT saga_cancel('long-reason')});
$shop->reaches('long-reason', 'CANCELLED cancelled', 'confirm 45000 KRW, cancel 45000 KRW', 'a reason beyond Toss\'s limit');

$shop->order('easypost', 'usps', carrier => 'usps', service => 'priority');
$shop->reaches('usps', 'SHIPPING_CREATED', 'buy 1105 USD', 'a carrier in small letters');
$shop->order('easypost', 'heavy-ups', parcel => { weight => '1500' });
$shop->reaches('heavy-ups', 'SHIPPING_CREATED', 'buy 1290 USD', 'a parcel that only one carrier takes');

$shop->order('easypost', 'weightless', parcel => { weight => 0 });
$shop->reaches('weightless', 'CANCELLED shipment_rejected', q{}, 'a parcel that EasyPost refuses');
like($shop->data('weightless', 'shipment', 'error', 'error'), qr/parcel[.]weight: must be greater than 0/, 'with the field');
$shop->order('one_try', 'heavy', carrier => 'USPS', parcel => { weight => 1500 });
$shop->await_event('heavy', 'shipment retry');
like($shop->data('heavy', 'shipment', 'error', 'error'), qr/USPS: The parcel weighs more/, 'a carrier says why it has no rate');

for my $queue (qw(stripe toss easypost)) {
    my $step = { name => 'pay', queue => $queue, action => 'charge', undo => undef };
    $shop->sql("SELECT saga_define('typo_$queue', ${\ literal({ steps => [$step] })})");
    $shop->order("typo_$queue", "typo-$queue");
    $shop->await_event("typo-$queue", 'pay error');
    is($shop->sql("SELECT status, executions FROM saga_instances JOIN (SELECT saga_id, executions FROM saga_steps) s USING (saga_id) WHERE saga_id = 'typo-$queue'"),
        'NEEDS_REVIEW|1', "$queue: an action that it lacks stops the order at the first attempt");
    is($shop->cases("typo-$queue"), 'error pay', 'with a case');
    like($shop->data("typo-$queue", 'pay', 'error', 'error'), qr/has no "charge"/, 'that names it');
}

$shop->finish;
