# Under "on_reject" a buyer tries again.  One try is charged, and nothing that is heard of an earlier one stops it.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Shop;
use Test::More;

my $shop     = Saga::Test::Shop->start;
my $sandbox  = $shop->sandbox;
my $won      = '45000 KRW';
my $paid     = "authorize $won, capture $won";
my @declined = (payment_method => 'pm_card_chargeDeclined', first_amount => 45_000);
my @secure   = (payment_method => 'pm_card_threeDSecure2Required');
my @visa     = (payment_method => 'pm_card_visa');
my %again    = (payment => { on_reject => { wait => '10 minutes' }, expose => ['code'] });

$shop->define('quick',    'stripe_second_card');
$shop->define('patient',  'stripe_second_card', delay => '1 hour');
$shop->define('brief',    'stripe_second_card', keys  => { payment => { on_reject => { wait => '1 second' } } });
$shop->define('checkout', 'stripe_checkout',    keys  => \%again);
$shop->define('toss',     'toss',               keys  => \%again);

sub intent_of { my ($saga_id) = @_; return $shop->data($saga_id, 'intent', 'id') }
sub status_of { my ($intent)  = @_; return $sandbox->stripe(GET => "payment_intents/$intent")->{status} }

sub shown {
    my ($saga_id, $key) = @_;
    return $shop->sql("SELECT saga_explain('$saga_id') #>> '{details,payment,$key}'");
}

sub is_declined {
    my ($definition, $saga_id, %input) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $shop->order($definition, $saga_id, @declined, %input);
    return $shop->comes_to($saga_id, 'PAYMENT_REJECTED', $saga_id);
}

subtest 'a second card' => sub {
    is_declined('quick', 'second');
    is(shown('second', 'code'),        'card_declined',           'the page learns why');
    is(status_of(intent_of('second')), 'requires_payment_method', 'the intent stays open');
    is($shop->amend('second', @visa),  'applied',                 'another card is given');
    $shop->reaches('second', 'COMPLETED', $paid, 'and pays');
    is(scalar $sandbox->requests('second', action => 'create'), 1, 'on the same intent');
};

subtest 'an amended amount, whatever fails on the way' => sub {
    my %faults = map { ("update-$_" => [ update => $_ ], "confirm-$_" => [ confirm => $_ ]) }
        qw(drop_request drop_reply stored_error stored_error_after);
    $shop->order('quick', $_, @declined) for sort keys %faults;
    for my $id (sort keys %faults) {
        $shop->await_event($id, 'payment rejected');
        $sandbox->fault(saga_id => $id, action => $faults{$id}[0], fault => $faults{$id}[1]);
        $shop->amend($id, @visa, amount => 30_000);
    }
    $shop->reaches($_, 'COMPLETED', 'authorize 30000 KRW, capture 30000 KRW', $_) for sort keys %faults;
};

subtest 'when no try is left, the intent is closed' => sub {
    $shop->order('quick', 'thrice', @declined);
    for my $try (1, 2) {
        $shop->await_event('thrice', 'payment rejected', $try);
        $shop->amend('thrice', amount => 45_000 + $try);
    }
    $shop->order('brief', 'gone', @declined);
    is_declined('quick', 'cancelled');
    $shop->sql(q{SELECT saga_cancel('cancelled')});
    my %reason = (thrice => 'payment_rejected', gone => 'payment_rejected', cancelled => 'cancelled');
    for my $id (sort keys %reason) {
        $shop->reaches($id, "CANCELLED $reason{$id}", q{}, $id);
        is(status_of(intent_of($id)), 'canceled', "$id: it takes no card");
    }
    like(($sandbox->requests('thrice', action => 'cancel'))[0]{key}, qr/-d3-close$/, 'the last try closes it itself');
};

subtest 'a buyer who pays in the browser between tries' => sub {
    for my $id (qw(between between-cancelled between-cheaper)) {
        is_declined('quick', $id);
        $sandbox->stripe(POST => "payment_intents/${\ intent_of($id)}/confirm", @visa);
    }
    $shop->amend('between', @visa);
    $shop->amend('between-cheaper', @visa, amount => 30_000);
    $shop->sql(q{SELECT saga_cancel('between-cancelled')});
    $shop->reaches('between',           'COMPLETED',                     $paid, 'is charged once');
    $shop->reaches('between-cancelled', 'CANCELLED cancelled',           "authorize $won, cancel $won", 'or not at all');
    $shop->reaches('between-cheaper',   'NEEDS_REVIEW payment_reversed', "authorize $won", 'and never the old amount');
};

subtest 'late webhooks about the first card' => sub {
    $shop->subscribe('stripe', delay_ms => 600_000);
    is_declined('patient', $_) for qw(late-pending late-paid late-browser);
    $sandbox->stripe(POST => "payment_intents/${\ intent_of('late-browser')}/confirm", @visa);
    $shop->amend('late-pending', @secure);
    $shop->amend($_, @visa) for qw(late-paid late-browser);
    $shop->await_event('late-pending', 'payment pending');
    like(shown('late-pending', 'redirect_url'), qr{^https://bank}, 'the page learns where to send the buyer');
    $shop->comes_to($_, 'COMPLETED', $_) for qw(late-paid late-browser);

    $shop->subscribe('stripe', delay_ms => 0);
    $sandbox->control(POST => '/clock', { ms => 600_000 });
    $shop->await_webhooks;
    $sandbox->settle('late-pending', 1);
    $shop->reaches($_, 'COMPLETED', $paid, $_) for qw(late-pending late-paid late-browser);
};

subtest 'a failed 3-D Secure, then a card that works' => sub {
    $shop->order('patient', 'secure', @declined, @secure);
    $shop->await_event('secure', 'payment pending');
    $sandbox->settle('secure', 0);
    $shop->comes_to('secure', 'PAYMENT_REJECTED', 'the bank says no');
    is(shown('secure', 'code') . shown('secure', 'redirect_url'), 'card_declined', 'the page learns why');
    $shop->amend('secure', @visa);
    $shop->reaches('secure', 'COMPLETED', $paid, 'the second pays');
};

subtest 'a second try on another intent' => sub {
    my @form = (amount => 45_000, currency => 'krw', capture_method => 'manual');
    my %first;
    for my $id (qw(moved moved-twice)) {
        $first{$id} = $sandbox->stripe(POST => 'payment_intents', @form)->{id};
        is_declined('checkout', $id, payment_intent => $first{$id});
        $shop->amend($id, payment_intent => $sandbox->stripe(POST => 'payment_intents', @form, @visa)->{id});
        $shop->reaches($id, 'COMPLETED', $paid, $id);
    }
    $sandbox->stripe(POST => "payment_intents/$first{moved}/cancel");
    $sandbox->stripe(POST => "payment_intents/$first{'moved-twice'}/confirm", @visa);
    $shop->await_webhooks;
    is($shop->cases('moved'),       q{},                'cancelling the first takes nothing back');
    is($shop->cases('moved-twice'), 'conflict payment', 'paying it too opens a case');
};

subtest 'Toss takes a new checkout' => sub {
    $shop->subscribe('toss', delay_ms => 60_000);
    for my $id (qw(toss-same toss-other)) {
        my $order = $id eq 'toss-same' ? $id : "$id-2";
        $shop->define($id, 'toss', keys => \%again, args => { payment => { order_id => '$.input.order_id' } });
        $sandbox->fault(saga_id => $id, action => 'confirm', fault => 'decline');
        $shop->toss_order($id, $id, order_id => $id, checkout => { visible => \1 });
        $shop->comes_to($id, 'PAYMENT_REJECTED', $id);
        is(shown($id, 'code'), 'REJECT_CARD_PAYMENT', 'the page learns why');
        my $checkout = $sandbox->control(POST => '/toss/checkout', { orderId => $order, saga_id => $id, amount => 30_000 });
        $shop->amend($id, payment_key => $checkout->{paymentKey}, order_id => $order, amount => 30_000);
        $shop->reaches($id, 'COMPLETED', 'confirm 30000 KRW', $id);
    }
    $shop->subscribe('toss', delay_ms => 0);
    $sandbox->control(POST => '/clock', { ms => 60_000 });
    $shop->await_webhooks;

    $sandbox->fault(saga_id => 'toss-gone', action => 'confirm', fault => 'decline');
    $shop->toss_order('toss', 'toss-gone');
    $shop->await_event('toss-gone', 'payment rejected');
    $shop->sql(q{SELECT saga_cancel('toss-gone')});
    $shop->reaches('toss-gone', 'CANCELLED cancelled', q{}, 'no second checkout');
};

subtest 'a second Toss checkout that the shop confirms itself, before it amends' => sub {
    $sandbox->fault(saga_id => 'toss-early', action => 'confirm', fault => 'decline');
    $shop->toss_order('toss', 'toss-early');
    $shop->comes_to('toss-early', 'PAYMENT_REJECTED', 'the first');
    my %payment = (orderId => 'toss-early', amount => 30_000);
    $payment{paymentKey} = $sandbox->control(POST => '/toss/checkout', \%payment)->{paymentKey};
    $sandbox->toss(POST => 'payments/confirm', \%payment);
    $shop->worker->wait_for_output(qr/no saga has named this payment yet/);
    is($shop->amend('toss-early', payment_key => $payment{paymentKey}, amount => 30_000), 'applied', 'its webhook moves nothing');
    $shop->reaches('toss-early', 'COMPLETED', 'confirm 30000 KRW', 'the second try checks it');
};

subtest 'EasyPost ships to the corrected address' => sub {
    $shop->define('label', 'stripe_easypost');
    $shop->order('label', 'readdressed', carrier => 'Pigeon');
    $shop->await_event('readdressed', 'shipment retry');
    poll('an amendment between two attempts',
        sub { $shop->amend('readdressed', carrier => undef, to_address => { name => 'Moved' }) eq 'applied' });
    $shop->comes_to('readdressed', 'COMPLETED', 'with any carrier');
    my $shipment = $sandbox->control(
        GET => "/easypost/v2/shipments/${\ $shop->data('readdressed', 'label', 'id')}",
        undef, Authorization => 'Basic RVpUSzo='
    );
    is($shipment->{to_address}{name}, 'Moved', 'the label is not that of the first try');
};

is(
    $shop->reconcile('1 hour'),
    'twice stripe moved-twice, twice stripe moved-twice, unrecorded stripe between-cheaper',
    'the listings differ only for the two orders that were paid behind our back'
);
is($shop->sql(q{SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_cases}), 'between-cheaper moved-twice', 'no other order has a case');

$shop->finish;
