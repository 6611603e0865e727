# What every payment connector must get right, with no webhooks to help it.
use strict;
use warnings;

use List::Util qw(uniq);
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
$shop->define($_, $_, ship => 1) for qw(stripe toss);

my %providers = (
    stripe => { order => 'order',      undo => 'refund', paid => 'authorize 45000 KRW, capture 45000 KRW' },
    toss   => { order => 'toss_order', undo => 'cancel', paid => 'confirm 45000 KRW' },
);

# Each scenario: a fault on the charge, or one on the undo that a refused shipment brings about.
my %on_charge = (
    'plain'         => undef,
    'declined'      => 'decline',
    'reply-lost'    => 'drop_reply',
    'never-arrived' => 'drop_request',
    'hung-up'       => 'hang_up',
    'garbled'       => 'garble',
    'stored-500'    => 'stored_error',
    'charged-500'   => 'stored_error_after',
    'wrong-amount'  => 'wrong_amount',
);
my %on_undo = (
    'refused'             => undef,
    'refund-reply-lost'   => 'drop_reply',
    'refund-never-came'   => 'drop_request',
    'refund-stored-500'   => 'stored_error',
    'refund-wrong-amount' => 'wrong_amount',
    'refund-declined'     => 'decline',
);

for my $name (sort keys %providers) {
    my ($order, $undo) = @{ $providers{$name} }{qw(order undo)};
    for my $scenario (sort keys %on_charge, keys %on_undo) {
        my @saga = (saga_id => "$name-$scenario");
        $sandbox->fault(@saga, action  => 'confirm',  fault => $on_charge{$scenario}) if $on_charge{$scenario};
        $sandbox->fault(@saga, action  => $undo,      fault => $on_undo{$scenario})   if $on_undo{$scenario};
        $sandbox->fault(@saga, service => 'shipping', fault => 'decline')             if exists $on_undo{$scenario};
        $shop->$order($name, "$name-$scenario");
    }

    # The request outlives its lease and arrives after the one that replaced it.
    $sandbox->fault(saga_id => "$name-overtaken", action => 'confirm', fault => 'delay_request', ms => 60_000);
    $shop->$order($name, "$name-overtaken");

    # The charge is made, and its key stays in use for longer than the lease.
    $sandbox->fault(saga_id => "$name-slow", action => 'confirm', fault => 'delay', ms => 60_000);
    $shop->$order($name, "$name-slow");
}
$sandbox->fault(saga_id => 'dollars', service => 'shipping', fault => 'decline');
$sandbox->fault(saga_id => 'unvoidable', action => $_, fault => 'decline') for qw(capture cancel);
$shop->order('stripe', 'unvoidable');
$shop->order('stripe', 'dollars', amount => 1999,  currency => 'USD');
$shop->order('stripe', 'float',   amount => 19.99, currency => 'USD');
$shop->sql(q{SELECT saga_define('once', '{"steps": [{"name": "create", "queue": "stripe", "undo": null, "retry": {"attempts": 1}}]}'),
                    saga_start('once', 'vast', '{"amount": 1e400, "currency": "USD"}')});

for my $name (sort keys %providers) {
    my ($undo, $paid) = @{ $providers{$name} }{qw(undo paid)};
    my $shipped  = "$paid, shipping";
    my $refunded = "$paid, $undo 45000 KRW";
    my $keys     = sub {
        my ($scenario, $action) = @_;
        my @keys = map { $_->{key} } $sandbox->requests("$name-$scenario", action => $action);
        return sprintf '%d requests, %d keys', scalar @keys, scalar uniq @keys;
    };

    $shop->reaches("$name-$_", 'COMPLETED', $shipped, "$name, $_")
        for qw(plain reply-lost never-arrived hung-up garbled stored-500 charged-500 overtaken slow);
    $shop->reaches("$name-declined", 'CANCELLED payment_rejected', q{}, "$name, declined");

    like($shop->states("$name-$_"), qr/PAYMENT_UNKNOWN/, "$name, $_: was in doubt") for qw(reply-lost never-arrived);
    is($keys->('reply-lost',    'confirm'), '1 requests, 1 keys', "$name, O6: not executed again");
    is($keys->('never-arrived', 'confirm'), '2 requests, 1 keys', "$name, O7: executed again under its key");
    is($keys->('stored-500',    'confirm'), '3 requests, 2 keys', "$name: a key that replays a 500 is replaced");

    $shop->reaches("$name-$_", 'CANCELLED shipping_rejected', $refunded, "$name, $_")
        for qw(refused refund-reply-lost refund-never-came refund-stored-500);
    is($keys->('refund-reply-lost', $undo), '1 requests, 1 keys', "$name, O12: the refund is looked up");
    like($shop->states("$name-refused"), qr/COMPENSATING CANCELLED$/, "$name, O9: turned back");
    is($shop->sql("SELECT status FROM saga_holds WHERE saga_id = '$name-refused'"),
        'released', "$name, O9: stock is back");

    $shop->reaches(
        "$name-refund-wrong-amount",
        'CANCELLED shipping_rejected',
        "$paid, $undo 44999 KRW, $undo 1 KRW",
        "$name, a short refund is made whole"
    );

    $shop->reaches(
        "$name-refund-declined",
        'NEEDS_REVIEW shipping_rejected',
        $name eq 'toss' ? $paid : $refunded,
        "$name, a declined refund"
    );

    my ($inflated, $taken) = ("$name-wrong-amount", $paid =~ s/45000 KRW.*/45001 KRW/r);
    $shop->reaches($inflated, 'NEEDS_REVIEW payment_reversed', $taken, "$name, another amount");
    is($shop->cases($inflated),                             'conflict payment', "$name: opens a case at once");
    is($shop->data($inflated, 'payment', 'amount', 'error'), 45_001,             "$name: with the provider's figure");
    $shop->sql("SELECT saga_resolve('$inflated', 'payment', 'retry', 'look again')");
    $shop->await_event($inflated, 'payment reversed', 2);
    $shop->sql("SET saga.time_shift = '3 seconds'; SELECT saga_resolve('$inflated', 'payment', 'rejected', 'give it back')");
    $shop->reaches($inflated, 'CANCELLED payment_reversed', "$taken, cancel 45001 KRW",
        "$name: a retry charges nothing, and a rejection returns it all");
}

$shop->reaches('dollars', 'CANCELLED shipping_rejected', 'authorize 1999 USD, capture 1999 USD, refund 1999 USD',
    'F16');
$shop->reaches('unvoidable', 'NEEDS_REVIEW capture_rejected', 'authorize 45000 KRW', 'a declined void');
$shop->reaches('float', 'CANCELLED intent_rejected', q{}, 'an amount of 19.99');
like($shop->data('float', 'intent', 'error', 'error'), qr/integer of minor units/, 'says what is wrong with it');
$shop->reaches('vast', 'NEEDS_REVIEW create_failed', q{}, 'an amount of 1e400');
like($shop->worker->output, qr/"saga_id":"vast".*number beyond 64 bits/, 'is logged with its saga');

$sandbox->control(POST => '/clock', { ms => 60_000 });
for my $name (sort keys %providers) {
    is(scalar $sandbox->requests("$name-overtaken", fault => 'delay_request'),
        1, "$name: the overtaken request arrives");
    is($sandbox->ledger("$name-overtaken", service => 'payment'), $providers{$name}{paid},
        "$name: and charges nothing");
}

$shop->finish;
