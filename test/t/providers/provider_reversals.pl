# Money that is taken back while an order waits to be packed stops the order.  Our own undo stops nothing.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
my $won     = '45000 KRW';
my $paid    = "authorize $won, capture $won";
my $account = { bank => '20', accountNumber => '1', holderName => '김민준' };

# No lookup falls due, and each event comes twice.  Stripe's events have the shape that they had in 2020.
$shop->define($_, $_, pack => 1, delay => '1 hour') for qw(stripe toss);
$shop->subscribe('stripe', copies => 2, api_version => '2020-08-27');
$shop->subscribe('toss', copies => 2);

sub captured {
    my ($saga_id) = @_;
    $shop->order('stripe', $saga_id);
    $shop->await_event($saga_id, 'capture succeeded');
    return $shop->data($saga_id, 'intent', 'id');
}

sub deposited {
    my ($saga_id, $order_id) = @_;
    $order_id //= $saga_id;
    $shop->toss_order(
        $order_id eq $saga_id ? 'toss' : 'own_order_id', $saga_id,
        checkout       => { virtual_account => \1, orderId => $order_id, saga_id => $saga_id },
        order_id       => $order_id,
        refund_account => $account
    );
    $shop->await_event($saga_id, 'payment pending');
    $sandbox->settle($saga_id, 1);
    $shop->await_event($saga_id, 'payment succeeded');
    return $shop->data($saga_id, 'payment', 'id');
}

sub is_stopped {
    my ($saga_id, $ledger) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $shop->await_webhooks;
    $shop->sql("SELECT saga_advance('$saga_id', 'packed', 'succeeded')");
    $shop->reaches($saga_id, 'NEEDS_REVIEW payment_reversed', $ledger, $saga_id);
    return is($shop->cases($saga_id), 'conflict payment', "$saga_id: one case");
}

sub resolve {
    my ($saga_id, $resolution) = @_;
    return $shop->sql("SELECT saga_resolve('$saga_id', 'payment', '$resolution', 'seen')");
}

subtest 'Stripe' => sub {
    captured('untouched');
    $shop->await_webhooks;
    $shop->sql(q{SELECT saga_advance('untouched', 'packed', 'succeeded')});
    $shop->reaches('untouched', 'COMPLETED', "$paid, shipping", 'an order whose money stays');

    $sandbox->stripe(POST => 'refunds', payment_intent => captured('refunded'));
    is_stopped('refunded', "$paid, refund $won");

    $sandbox->stripe(POST => 'refunds', payment_intent => captured('refunded-in-part'), amount => 1000);
    is_stopped('refunded-in-part', "$paid, refund 1000 KRW");
    is($shop->data('refunded-in-part', 'payment', 'amount', 'error'), 1000, 'the case says how much');
    resolve('refunded-in-part', 'rejected');
    $shop->reaches('refunded-in-part', 'CANCELLED payment_reversed', "$paid, refund 1000 KRW, refund 44000 KRW",
        'a rejection returns the rest');

    $sandbox->control(POST => '/stripe/dispute', { payment_intent => captured('disputed') });
    is_stopped('disputed', "$paid, dispute $won");

    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $shop->data('untouched', 'intent', 'id') });
    $shop->await_webhooks;
    is($shop->cases('untouched'), 'conflict payment', 'a dispute of a shipped order opens a case too');

    captured('returned');
    $shop->sql(q{SELECT saga_cancel('returned')});
    $shop->reaches('returned', 'CANCELLED cancelled', "$paid, refund $won", 'our own refund');
    $shop->await_webhooks;
    is($shop->cases('returned'), q{}, 'is no reversal');
};

subtest 'a second reversal, after an operator let the first pass' => sub {
    my $intent = captured('twice');
    $sandbox->stripe(POST => 'refunds', payment_intent => $intent, amount => 1000);
    $shop->await_webhooks;
    resolve('twice', 'succeeded');
    $shop->comes_to('twice', 'PAYMENT_CAPTURED', 'the order goes on');
    $sandbox->stripe(POST => 'refunds', payment_intent => $intent);
    $shop->await_webhooks;
    is($shop->cases('twice'), 'conflict payment, conflict payment', 'and is stopped again');
};

subtest 'an inquiry that an operator let pass, and that becomes a dispute' => sub {
    my $intent = captured('inquiry');
    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $intent, inquiry => \1 });
    $shop->await_webhooks;
    resolve('inquiry', 'succeeded');
    $shop->comes_to('inquiry', 'PAYMENT_CAPTURED', 'the order goes on');
    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $intent });
    $shop->await_webhooks;
    $shop->sql(q{SELECT saga_advance('inquiry', 'packed', 'succeeded')});
    $shop->reaches('inquiry', 'NEEDS_REVIEW payment_reversed', "$paid, dispute $won", 'and is stopped again');
};

subtest 'a partial capture' => sub {
    $shop->define('part', 'stripe', pack => 1, args => { capture => { amount => 30_000 } });
    $shop->order('part', 'part');
    $shop->await_event('part', 'capture succeeded');
    is($shop->data('part', 'capture', 'amount'), 30_000, 'records what was captured');
    $shop->sql(q{SELECT saga_cancel('part')});
    $shop->reaches('part', 'CANCELLED cancelled', "authorize $won, capture 30000 KRW, refund 30000 KRW", 'and is undone');
    $shop->await_webhooks;
    is($shop->cases('part'), q{}, 'with no case');

    $shop->define('held_quick', 'stripe', pack => 1, without => 'capture');
    $shop->order('held_quick', 'old-client');
    $shop->await_event('old-client', 'payment succeeded');
    $sandbox->control(
        POST => "/stripe/v1/payment_intents/${\ $shop->data('old-client', 'intent', 'id')}/capture",
        'amount_to_capture=22500', Authorization => 'Bearer sk_test_1', 'Stripe-Version' => '2020-08-27'
    );
    $shop->await_webhooks;
    $shop->sql(q{SELECT saga_cancel('old-client')});
    $shop->await_event('old-client', 'payment.undo succeeded');
    is($sandbox->ledger('old-client'), "authorize $won, capture 22500 KRW, refund 22500 KRW",
        'one by an old client, whose rest shows as a refund, is returned too');
};

subtest 'Toss' => sub {
    for my $status (qw(WAITING_FOR_DEPOSIT CANCELED EXPIRED)) {
        deposited("left-$status");
        $sandbox->control(POST => '/toss/reverse', { orderId => "left-$status", status => $status });
        is_stopped("left-$status", "deposit $won, reversal $won");
    }
    resolve('left-WAITING_FOR_DEPOSIT', 'rejected');
    $shop->comes_to('left-WAITING_FOR_DEPOSIT', 'CANCELLED payment_reversed', 'a rejection');
    $sandbox->settle('left-WAITING_FOR_DEPOSIT', 1);
    is($sandbox->ledger('left-WAITING_FOR_DEPOSIT'), "deposit $won, reversal $won", 'closes the account');

    for my $amount (45_000, 1000) {
        $shop->toss_order('toss', "card-$amount");
        $shop->await_event("card-$amount", 'payment succeeded');
        $sandbox->toss(POST => "payments/${\ $shop->data(\"card-$amount\", 'payment', 'id')}/cancel",
            { cancelReason => 'by phone', cancelAmount => 0 + $amount });
        is_stopped("card-$amount", "confirm $won, cancel $amount KRW");
    }

    $shop->define('own_order_id', 'toss', pack => 1, delay => '1 hour', args => { payment => { order_id => '$.input.order_id' } });
    deposited('o-17', 'A-000017');
    $sandbox->control(POST => '/toss/reverse', { orderId => 'A-000017' });
    is_stopped('o-17', "deposit $won, reversal $won");

    deposited('new-key');
    $sandbox->control(POST => '/toss/reverse', { orderId => 'new-key' });
    $shop->await_webhooks;
    resolve('new-key', 'retry');
    eventually_is($shop->node, q{SELECT status FROM saga_steps WHERE saga_id = 'new-key' AND step = 'payment'},
        'pending', 'a retry waits for another deposit');
    $sandbox->settle('new-key', 1);
    $shop->await_event('new-key', 'payment succeeded', 2);
    $shop->await_webhooks;
    is($shop->cases('new-key'), 'conflict payment', 'whose webhook names the new key, and opens no second case');

    deposited('stayed');
    $shop->await_webhooks;
    $shop->sql(q{SELECT saga_advance('stayed', 'packed', 'succeeded')});
    $shop->reaches('stayed', 'COMPLETED', "deposit $won, shipping", 'a deposit that stays');
    is($shop->cases('stayed'), q{}, 'has no case');
};

subtest 'a Toss refund to a bank account' => sub {
    for my $saga_id (qw(arrived failed)) {
        deposited("refund-$saga_id");
        $sandbox->fault(saga_id => "refund-$saga_id", action => 'cancel', fault => 'pending');
        $shop->sql("SELECT saga_cancel('refund-$saga_id')");
        $shop->await_event("refund-$saga_id", 'payment.undo pending');
        $shop->await_webhooks;
        $shop->reaches("refund-$saga_id", 'COMPENSATING cancelled', "deposit $won", 'is not done while it is pending');
        $sandbox->settle("refund-$saga_id", $saga_id eq 'arrived');
    }
    $shop->reaches('refund-failed', 'NEEDS_REVIEW cancelled', "deposit $won", 'fails');
    is($shop->cases('refund-failed'), 'undo_failed payment.undo', 'and opens a case');
    $shop->reaches('refund-arrived', 'CANCELLED cancelled', "deposit $won, cancel $won", 'arrives');
    $shop->await_webhooks;
    is($shop->cases('refund-arrived'), q{}, 'and is no reversal');

    $sandbox->control(POST => '/toss/reverse', { orderId => 'refund-arrived' });
    $shop->await_webhooks;
    is($shop->cases('refund-arrived'), 'conflict payment.undo', 'until the bank returns it');
};

# Last, since it moves the sandbox's clock past every lease.
subtest 'a Stripe authorization' => sub {
    $shop->define('held', 'stripe', pack => 1, delay => '1 hour', without => 'capture');
    $shop->order('held', $_) for qw(voided released lapsed);
    $shop->await_event($_, 'payment succeeded') for qw(voided released lapsed);

    $sandbox->stripe(POST => "payment_intents/${\ $shop->data('voided', 'intent', 'id')}/cancel", cancellation_reason => 'abandoned');
    is_stopped('voided', "authorize $won, cancel $won");

    $shop->sql(q{SELECT saga_cancel('released')});
    $shop->reaches('released', 'CANCELLED cancelled', "authorize $won, cancel $won", 'our own void');

    $sandbox->control(POST => '/clock', { ms => 7 * 86_400_000 });
    is_stopped('lapsed', "authorize $won, lapse $won");
    is($shop->cases('released'), q{}, 'our own void is no reversal');
};

$shop->finish;
