# A payment or a label serves one order, however sagas race for it, and shops on one account keep apart.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
my $won     = '45000 KRW';
my $pairs   = 10;

$shop->define('stripe', 'stripe_checkout', pack => 1);
$shop->define('toss', 'toss', pack => 1, args => { payment => { order_id => '$.input.order_id' } });
$shop->define('label', 'easypost', without => 'shipment', args => { label => { map { $_ => "\$.input.$_" } qw(shipment rate amount currency) } });

sub new_intent {
    my (%options) = @_;
    my $id = $sandbox->stripe(
        POST           => 'payment_intents',
        amount         => 45_000,
        currency       => 'krw',
        capture_method => $options{capture_method} // 'manual',
        payment_method => 'pm_card_visa'
    )->{id};
    return ($id, payment_intent => $id);
}

sub new_checkout {
    my ($name) = @_;
    my $key = $sandbox->control(POST => '/toss/checkout', { orderId => $name, amount => 45_000 })->{paymentKey};
    return ($key, payment_key => $key, order_id => $name);
}

sub new_shipment {
    my $shipment = $sandbox->control(
        POST => '/easypost/v2/shipments',
        { shipment => { to_address => {}, from_address => {}, parcel => { weight => 1 } } },
        Authorization => 'Basic RVpUSzE6'
    );
    return ($shipment->{id}, shipment => $shipment->{id}, rate => $shipment->{rates}[0]{id}, amount => 1105, currency => 'USD');
}

sub input {
    my (%input) = @_;
    return literal({ items => [ { sku => 'SKU-A', quantity => 1 } ], amount => 45_000, currency => 'KRW', %input });
}

# Does by hand what the worker of release 0.1.0 did, which recorded no owner.
sub pay_as_first_release {
    my ($name, $pay) = @_;
    my ($object, @input) = $name eq 'stripe' ? new_intent() : new_checkout('old-toss');
    $shop->sql("SELECT saga_pause(queue => '$name'); SELECT saga_start('$name', 'old-$name', ${\ input(@input)})");
    $pay->($object, $shop->sql("SELECT effect_id FROM saga_steps WHERE saga_id = 'old-$name' AND step = 'payment'"));
    $shop->sql("SELECT saga_advance('old-$name', 'payment', 'succeeded', ${\ literal({ id => $object })})");
    $shop->order($name, "new-$name", @input);
    return $object;
}

sub mark_and_confirm {
    my ($saga_id, $id, $effect_id) = @_;
    my %marks = (id => $saga_id, command => 'payment', effect_id => $effect_id, key => "$effect_id-d1", amount => 45_000, currency => 'KRW');
    $sandbox->stripe(POST => "payment_intents/$id", map { ("metadata[saga_$_]" => $marks{$_}) } keys %marks);
    return $sandbox->stripe(POST => "payment_intents/$id/confirm");
}

# A double click. One saga's charge lost its reply, and an operator who saw the money settled the other saga.
sub settle_the_wrong_twin {
    my ($id, @input) = new_intent(capture_method => 'automatic');
    $shop->order('stripe', $_, @input) for qw(unsent sent);
    mark_and_confirm('sent', $id, $shop->sql(q{SELECT effect_id FROM saga_steps WHERE saga_id = 'sent' AND step = 'payment'}));
    $shop->sql(q{SELECT saga_advance('sent', 'payment', 'unknown'), saga_resolve('unsent', 'payment', 'succeeded', 'it is in the dashboard')});
    return $id;
}

subtest 'sagas that release 0.1.0 left in flight' => sub {
    my $intent = pay_as_first_release(stripe => sub { mark_and_confirm('old-stripe', @_) });
    my $shared = settle_the_wrong_twin();
    my $key = pay_as_first_release(
        toss => sub { $sandbox->toss(POST => 'payments/confirm', { paymentKey => $_[0], orderId => 'old-toss', amount => 45_000 }) });
    $shop->sql("SELECT saga_resume(queue => '$_')") for qw(stripe toss);
    $shop->comes_to("new-$_", 'CANCELLED payment_rejected', "$_: a newcomer does not get the payment") for qw(stripe toss);
    $shop->await_event('old-stripe', 'capture succeeded');
    $shop->sql("SELECT saga_cancel('old-$_')") for qw(stripe toss);
    $shop->comes_to("old-$_", 'CANCELLED cancelled', "$_: its saga can still undo it") for qw(stripe toss);
    is($sandbox->ledger_of($intent), "authorize $won, capture $won, refund $won", 'Stripe\'s ledger');
    is($sandbox->ledger_of($key),    "confirm $won, cancel $won",                 'Toss\'s ledger');
    $shop->comes_to('unsent', 'NEEDS_REVIEW capture_rejected', 'a step that was settled, but never sent, gives way');
    $shop->comes_to('sent',   'PAYMENT_CAPTURED',              'to the one that charged');
    is($sandbox->ledger_of($shared), "authorize $won", 'which keeps the money');
};

my %races = (
    stripe => { make => \&new_intent,   step => 'capture', ledger => "authorize $won, capture $won" },
    toss   => { make => \&new_checkout, step => 'payment', ledger => "confirm $won" },
    label  => { make => \&new_shipment, step => 'label',   ledger => 'buy 1105 USD' },
);

$shop->subscribe($_, copies => 2) for qw(stripe toss);
for my $name (sort keys %races) {
    my $race = $races{$name};
    my (@objects, @starts);
    for my $pair (1 .. $pairs) {
        my ($object, @input) = $race->{make}->("$name-$pair");
        push @objects, $object;
        push @starts,  map { "SELECT saga_start('$name', '$name-$pair-$_', ${\ input(@input)});" } qw(a b);
    }
    $shop->sql("BEGIN; @starts COMMIT;");

    my $racers   = "saga_id LIKE '$name-%'";
    my $per_pair = q{SELECT count(*), count(DISTINCT left(saga_id, -2))};
    eventually_is($shop->node, "$per_pair FROM saga_instances WHERE $racers AND state = 'CANCELLED'",
        "$pairs|$pairs", "$name: one saga of each pair is cancelled");
    eventually_is($shop->node, "$per_pair FROM saga_steps WHERE $racers AND step = '$race->{step}' AND succeeded", "$pairs|$pairs", "$name: and the other is served");
    $shop->await_webhooks;
    is_deeply([ map { $sandbox->ledger_of($_) } @objects ], [ ($race->{ledger}) x $pairs ], "$name: once, and nothing is undone");
}
is($shop->sql(q{SELECT count(*) FROM saga_history WHERE saga_id LIKE 'stripe-%' AND command = 'payment.undo' AND event = 'absent'}),
    $pairs, 'each Stripe loser\'s undo was sent, and found nothing of its own');
is($shop->sql(q{SELECT * FROM saga_cases WHERE saga_id <> 'unsent'}), q{}, 'no race opens a case');

subtest 'a second checkout for a Toss order whose first was declined' => sub {
    $sandbox->fault(saga_id => 'second-try', action => 'confirm', fault => 'decline');
    my (undef, @first) = new_checkout('second-try');
    $shop->order('toss', 'second-try', @first);
    $shop->comes_to('second-try', 'CANCELLED payment_rejected', 'the first');
    my ($key, @again) = new_checkout('second-try');
    $shop->order('toss', 'second-try-2', @again);
    $shop->comes_to('second-try-2', 'PAID', 'the second');
    $shop->await_webhooks;
    is($sandbox->ledger_of($key) . $shop->cases('second-try'), "confirm $won", 'its events do not reach the first');
};

subtest 'two shops on one Stripe account' => sub {
    my $other = Saga::Test::Shop->start_with('other', $sandbox);
    $_->define('own', 'stripe', pack => 1, delay => '1 hour') for $shop, $other;

    # Stripe sends every event to every endpoint.  Here all go to the first shop, and all are the other's.
    $shop->order('own', 'o-1', payment_method => 'pm_card_threeDSecure2Required');
    $shop->await_event('o-1', 'payment pending');
    $shop->await_webhooks;
    my $seen   = q{SELECT version FROM saga_instances WHERE saga_id = 'o-1'};
    my $before = $shop->sql($seen);
    my $counts = $sandbox->control(GET => '/webhooks');

    $other->order('own', $_) for qw(o-1 o-2);
    $other->await_event($_, 'capture succeeded') for qw(o-1 o-2);
    my $intent = $other->data('o-1', 'intent', 'id');
    $sandbox->stripe(POST => 'refunds', payment_intent => $intent, amount => 1000);
    $other->sql(q{SELECT saga_cancel('o-1')});
    $other->comes_to('o-1', 'CANCELLED cancelled', 'the other shop refunds its o-1');
    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $intent });
    $shop->await_webhooks;

    my $after = $sandbox->control(GET => '/webhooks');
    cmp_ok($after->{delivered}, '>', $counts->{delivered}, 'its events arrive');
    is($after->{refused},                      $counts->{refused}, 'and are acknowledged, those of a saga that we lack too');
    is($shop->sql($seen) . $shop->cases('o-1'), $before,           'our o-1 has not changed');

    my $theirs = $other->data('o-2', 'intent', 'id');
    $shop->order('stripe', 'o-2', payment_intent => $theirs);
    $shop->comes_to('o-2', 'CANCELLED payment_rejected', 'their intent does not pay for our order of the same id');
    is($sandbox->ledger_of($theirs), "authorize $won, capture $won", 'nor does our undo refund it');
    $sandbox->stripe(POST => 'refunds', payment_intent => $theirs);
    $shop->await_webhooks;
    is($shop->cases('o-2'),   q{}, 'nor is its refund our business');
    is($other->worker->stop, 0,   'the other worker stops');
};

$shop->finish;
