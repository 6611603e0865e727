# The buyer's browser can pay without us.  An order that ends leaves nothing paid, and nothing to pay.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
my $won     = '45000 KRW';
my @secure  = (payment_method => 'pm_card_threeDSecure2Required');
my @no_stock = (items => [ { sku => 'SKU-A', quantity => 5000 } ]);

$shop->define('quick',    'stripe');
$shop->define('patient',  'stripe', delay => '1 hour');
$shop->define('checkout', 'stripe_checkout');

sub is_closed {
    my ($intent, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $reply = $sandbox->request(
        POST => "/stripe/v1/payment_intents/$intent/confirm",
        'payment_method=pm_card_visa', Authorization => 'Bearer sk_test_1'
    );
    return is("$reply->{status} ${\ $sandbox->ledger_of($intent)}", '400 ', "$name: another card is refused");
}

sub is_rejected_and_closed {
    my ($saga_id) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $shop->comes_to($saga_id, 'CANCELLED payment_rejected', $saga_id);
    return is_closed($shop->data($saga_id, 'intent', 'id'), $saga_id);
}

# The shop's checkout makes an intent, which the buyer pays if a payment method is given.
sub in_browser {
    my (%form) = @_;
    $form{confirm} = 'true' if $form{payment_method};
    return $sandbox->stripe(POST => 'payment_intents', amount => 45_000, currency => 'krw', %form)->{id};
}

subtest 'a payment that fails' => sub {
    my @declined = (payment_method => 'pm_card_chargeDeclined');
    my @faults   = qw(drop_request drop_reply error stored_error);
    $shop->order('quick', 'declined', @declined);
    $shop->order('quick', 'no-such-card', payment_method => 'tok_visa');
    for my $fault (@faults) {
        $sandbox->fault(saga_id => "close-$fault", action => 'cancel', fault => $fault);
        $shop->order('quick', "close-$fault", @declined);
    }
    $shop->order('quick', 'looked-up', @secure);
    $shop->await_event('looked-up', 'payment pending');
    $sandbox->settle('looked-up', 0);
    is_rejected_and_closed($_) for qw(declined no-such-card looked-up), map { "close-$_" } @faults;
    is($shop->data('declined', 'payment', 'code', 'error'), 'card_declined', 'the decline is still what is recorded');
};

subtest 'a buyer whose next card is quicker than our cancel' => sub {
    $shop->define('automatic', 'stripe', args => { intent => { capture_method => 'automatic' } });
    $sandbox->fault(saga_id => 'quicker', action => 'cancel', fault => 'drop_request', times => 0);
    $shop->order('automatic', 'quicker', payment_method => 'pm_card_chargeDeclined');
    $shop->await_event('quicker', 'payment unknown');
    $sandbox->stripe(POST => "payment_intents/${\ $shop->data('quicker', 'intent', 'id')}/confirm", payment_method => 'pm_card_visa');
    $shop->reaches('quicker', 'COMPLETED', "authorize $won", 'gets the order');
};

$shop->subscribe('stripe', copies => 2);

subtest 'a failed 3-D Secure, told by a webhook' => sub {
    $shop->order('patient', 'told', @secure);
    $shop->await_event('told', 'payment pending');
    $sandbox->settle('told', 0);
    is_rejected_and_closed('told');
};

subtest 'a buyer who has paid in the browser' => sub {
    my %intent = (
        stocked => in_browser(payment_method => 'pm_card_visa', capture_method => 'manual'),
        held    => in_browser(payment_method => 'pm_card_visa', capture_method => 'manual'),
        paid    => in_browser(payment_method => 'pm_card_visa'),
        unpaid  => in_browser(),
    );
    $shop->order('checkout', $_, payment_intent => $intent{$_}, $_ eq 'stocked' ? () : @no_stock) for sort keys %intent;
    $shop->comes_to('stocked', 'COMPLETED', 'with stock');
    is($sandbox->ledger_of($intent{stocked}), "authorize $won, capture $won", 'is charged once');
    $shop->comes_to($_, 'CANCELLED insufficient_stock', "no stock, $_") for qw(held paid unpaid);
    is($sandbox->ledger_of($intent{held}), "authorize $won, cancel $won", 'a hold is voided');
    is($sandbox->ledger_of($intent{paid}), "authorize $won, refund $won", 'a payment is refunded');
    is_closed($intent{unpaid}, 'an intent that is not paid yet');

    $shop->order('checkout', 'borrowed', payment_intent => $intent{stocked}, @no_stock);
    $shop->order('checkout', 'no-intent', payment_intent => undef, @no_stock);
    $shop->comes_to($_, 'CANCELLED insufficient_stock', "no stock, $_") for qw(borrowed no-intent);
    is($sandbox->ledger_of($intent{stocked}), "authorize $won, capture $won", 'another order\'s payment is left alone');
    $shop->await_webhooks;
    is($shop->sql('SELECT * FROM saga_cases'), q{}, 'no order so far has a case');

    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $intent{paid} });
    $shop->await_webhooks;
    like($shop->cases('paid'), qr/^conflict payment/, 'a dispute of the refunded payment opens one');
};

subtest 'an intent that does not fit its order' => sub {
    my $unpaid = in_browser(amount => 44_000);
    $shop->order('checkout', 'cart-changed', payment_intent => $unpaid);
    $shop->comes_to('cart-changed', 'CANCELLED payment_rejected', 'unpaid, for another amount');
    is_closed($unpaid, 'unpaid, for another amount');

    my $blank = in_browser();
    $shop->order('checkout', 'no-card', payment_intent => $blank);
    $shop->comes_to('no-card', 'CANCELLED payment_rejected', 'with no payment method');
    is_closed($blank, 'with no payment method');

    my %short = map { $_ => in_browser(amount => 44_000, payment_method => 'pm_card_visa') } qw(short short-no-stock);
    $shop->order('checkout', 'short', payment_intent => $short{short});
    $shop->order('checkout', 'short-no-stock', payment_intent => $short{'short-no-stock'}, @no_stock);
    $shop->comes_to('short',          'NEEDS_REVIEW payment_reversed',   'paid, for another amount');
    $shop->comes_to('short-no-stock', 'NEEDS_REVIEW insufficient_stock', 'and with no stock');
    is($sandbox->ledger_of($_), 'authorize 44000 KRW', 'money that may be a stranger\'s is not moved') for values %short;

    my $refunded = in_browser(payment_method => 'pm_card_visa');
    $sandbox->stripe(POST => 'refunds', payment_intent => $refunded);
    $shop->await_webhooks;
    $shop->order('checkout', 'refunded', payment_intent => $refunded);
    $shop->comes_to('refunded', 'NEEDS_REVIEW payment_reversed', 'refunded before the order began');

    $shop->order('checkout', 'dollars', payment_intent => in_browser(payment_method => 'pm_card_visa'), amount => 19.99);
    $shop->await_event('dollars', 'payment error');
    is($shop->cases('dollars'), 'error payment', 'an amount that cannot be read opens a case');
};

subtest 'Toss' => sub {
    $shop->define('toss', 'toss');
    my @account = (checkout => { virtual_account => \1 });
    $shop->toss_order('toss', 'toss-expired', @account);
    $shop->toss_order('toss', 'toss-cancelled', @account);
    $shop->toss_order('toss', 'toss-no-stock', @account, @no_stock);
    $shop->await_event($_, 'payment pending') for qw(toss-expired toss-cancelled);
    $sandbox->settle('toss-expired', 0);
    $shop->sql(q{SELECT saga_cancel('toss-cancelled')});
    my %end = (expired => 'payment_rejected', cancelled => 'cancelled', 'no-stock' => 'insufficient_stock');
    for my $name (sort keys %end) {
        $shop->comes_to("toss-$name", "CANCELLED $end{$name}", $name);
        $sandbox->settle("toss-$name", 1);
        is($sandbox->ledger("toss-$name"), q{}, "$name: there is no account to deposit in");
    }
};

$shop->finish;
