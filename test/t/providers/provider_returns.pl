# A return refunds a part of another saga's payment: once, never too much, and with no case for the order.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Saga::Test::Page;
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

# The clock is moved to the present once the keys have lapsed.
my $key_life = 16 * 86_400;
my $sandbox  = Saga::Test::Sandbox->start('--behind', $key_life);
my $shop     = Saga::Test::Shop->start_with('shop', $sandbox, settings => "reconcile_every = off\n");
my %action   = (stripe => 'refund', toss => 'cancel');
my $account  = { bank => '20', accountNumber => '1', holderName => '김민준' };

for my $provider (qw(stripe toss)) {
    $shop->define($provider,          $provider);
    $shop->define("$provider-packed", $provider, pack => 1);
    $shop->define("$provider-return", "${provider}_return");
    $shop->define("$provider-blind",  "${provider}_return", keys => { refund => { lookup => undef } }, delay => '1 hour');
}

# An order's id begins with its provider.
sub provider_of { my ($order) = @_; return $order =~ s/-.*//r }

sub pay {
    my ($order, $definition, %input) = @_;
    my $provider = provider_of($order);
    my $place    = $provider eq 'toss' ? 'toss_order' : 'order';
    $shop->$place($definition // $provider, $order, %input);
    return $shop->await_event($order, $provider eq 'toss' ? 'payment succeeded' : 'capture succeeded');
}

# Starts ORDER/1, ORDER/2 and so on, whose parcels all arrive at once.
my %returns;

sub send_back {
    my ($order, $amounts, $definition, %input) = @_;
    my $payment = $shop->data($order, 'payment', 'id');
    my @ids     = map { "$order/" . ++$returns{$order} } @{$amounts};
    $shop->order(
        $definition // provider_of($order) . '-return', $ids[$_],
        payment_intent => $payment, payment_key => $payment, order_id => $order, amount => $amounts->[$_],
        refund_account => $account, %input
    ) for 0 .. $#ids;
    $shop->sql('SELECT ' . join ', ', map { "saga_advance('$_', 'parcel', 'succeeded')" } @ids);
    return @ids;
}

sub refunds {
    my ($order) = @_;
    return join q{ }, map { $_->{amount} } $sandbox->rows('/ledger', $order, action => $action{ provider_of($order) });
}

sub returns {
    my ($order, @amounts) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $shop->comes_to($_, 'COMPLETED', $_) for send_back($order, \@amounts);
    return;
}

sub open_cases { return $shop->sql(q{SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_cases WHERE closed_at IS NULL}) }

subtest 'a lost reply, and then a lapsed key' => sub {
    for my $provider (qw(stripe toss)) {
        my $order = "$provider-lapsed";
        pay($order);
        $sandbox->fault(saga_id => $order, action => $action{$provider}, fault => 'drop_reply', times => 2);
        $shop->await_event($_, 'refund unknown') for send_back($order, [ 10_000, 10_000 ], "$provider-blind");
    }
    $sandbox->control(POST => '/clock', { ms => 1000 * $key_life });
    for my $order (qw(stripe-lapsed toss-lapsed)) {
        $shop->sql("SELECT saga_advance('$order/$_', 'refund', 'pending', retry_after => '1 millisecond')") for 1, 2;
        $shop->comes_to("$order/$_", 'COMPLETED', "$order/$_") for 1, 2;
        is(refunds($order), '10000 10000', "$order: each is refunded once");
    }
};

$shop->subscribe($_, copies => 2) for qw(stripe toss);

subtest 'the example in the manual' => sub {
    $shop->order('stripe', 'o-17', amount => 1999, currency => 'USD');
    $shop->await_event('o-17', 'capture succeeded');
    my $intent = $shop->sql(q{SELECT data ->> 'id' FROM saga_data WHERE saga_id = 'o-17' AND command = 'intent' AND kind = 'result'});
    $shop->sql(Saga::Test::Page->new('docs/orders.md')->take(sql => qr/refund_part/) =~ s/pi_1/$intent/r);
    $shop->comes_to('return/1', 'COMPLETED', 'it runs');
    is($sandbox->ledger('o-17'), 'authorize 1999 USD, capture 1999 USD, refund 500 USD', 'and refunds');
};

for my $provider (qw(stripe toss)) {
    subtest "$provider: two returns under faults" => sub {
        my @faults = map { [ $_, fault => $_ ] } qw(drop_request drop_reply hang_up error error_after stored_error_after);
        push @faults, [ 'late', fault => 'delay_request', ms => 3500 ];
        push @faults, [ 'stored_error', fault => 'stored_error' ],
            [ 'too-fast', fault => 'stored_error', status => 403, code => 'FORBIDDEN_CONSECUTIVE_REQUEST' ]
            if $provider eq 'toss';
        my @ids;
        for my $fault (@faults) {
            my ($name, @rule) = @{$fault};
            pay("$provider-$name");
            $sandbox->fault(saga_id => "$provider-$name", action => $action{$provider}, times => 3, @rule);
            push @ids, send_back("$provider-$name", [ 10_000, 10_000 ], undef, reason => '반' x 300);
        }
        $shop->comes_to($_, 'COMPLETED', $_) for @ids;
        is(refunds("$provider-$_->[0]"), '10000 10000', "$_->[0]: each is refunded once") for @faults;
    };

    subtest "$provider: more than was paid" => sub {
        my $order = "$provider-greedy";
        pay($order);
        send_back($order, [ (20_000) x 3 ]);
        eventually_is($shop->node, "SELECT string_agg(status, ' ' ORDER BY status) FROM saga_instances WHERE saga_id LIKE '$order/%'",
            'COMPLETED COMPLETED NEEDS_REVIEW', 'one of three is refused');
        is(refunds($order), '20000 20000', 'and refunds nothing');
        my $refused = $shop->sql("SELECT saga_id FROM saga_cases WHERE saga_id LIKE '$order/%'");
        is($shop->data($refused, 'refund', 'code', 'error'), 'exceeds_payment', 'with the reason');
        $shop->sql("SELECT saga_resolve('$refused', 'refund', 'accept', 'seen')");
        returns($order, 5000);
        is(refunds($order), '20000 20000 5000', 'the last won can be returned');
    };

    subtest "$provider: an undo afterwards" => sub {
        my $order = "$provider-undone";
        pay($order, "$provider-packed");
        returns($order, 10_000);
        $shop->await_webhooks;
        $shop->sql("SELECT saga_cancel('$order')");
        $shop->comes_to($order, 'CANCELLED cancelled', 'the order');
        is(refunds($order), '10000 35000', 'returns only the rest');
    };

    subtest "$provider: a refund in the dashboard between returns" => sub {
        my $order = "$provider-mixed";
        pay($order, "$provider-packed");
        returns($order, 1000);
        $sandbox->plant('refund', $provider, $order, amount => 2000);
        $shop->await_webhooks;
        is($shop->cases($order), 'conflict payment', 'is still a reversal');
        $shop->sql("SELECT saga_resolve('$order', 'payment', 'succeeded', 'goodwill')");
        returns($order, 3000);
        $shop->await_webhooks;
        is(open_cases(), q{}, 'and the next return does not repeat it');
    };
}

subtest 'a returned payment pays for no other order' => sub {
    $shop->define('checkout', 'stripe_checkout');
    $shop->order('checkout', 'again-stripe', payment_intent => $shop->data('stripe-error', 'payment', 'id'));
    $shop->order('toss',     'again-toss',   payment_key    => $shop->data('toss-error',   'payment', 'id'));
    for my $provider (qw(stripe toss)) {
        $shop->comes_to("again-$provider", 'CANCELLED payment_rejected', $provider);
        is($shop->data("again-$provider", 'payment', 'code', 'error'), 'payment_in_use', 'it has an owner');
        is(refunds("$provider-error"),                                 '10000 10000',    'who keeps the money');
    }
};

subtest 'a capture of only what shipped' => sub {
    $shop->define('part', 'stripe', pack => 1, args => { capture => { amount => 30_000 } });
    pay($_, 'part') for qw(stripe-part stripe-part-back stripe-part-undone);
    is($sandbox->ledger('stripe-part'), 'authorize 45000 KRW, capture 30000 KRW', 'takes that much');
    returns('stripe-part-back',   10_000, 20_000);
    returns('stripe-part-undone', 10_000);
    my ($excess) = send_back('stripe-part', [30_001]);
    $shop->await_event($excess, 'refund rejected');
    $shop->sql("SELECT saga_resolve('$excess', 'refund', 'accept', 'seen'), saga_cancel('stripe-part-undone')");
    $shop->comes_to('stripe-part-undone', 'CANCELLED cancelled', 'an undo');
    is(refunds('stripe-part-undone'), '10000 20000', 'returns the rest of the capture');
    is(refunds('stripe-part'),        q{},           'and no return gets more than that');
};

subtest 'Toss refunds to a bank account, one at a time' => sub {
    $shop->toss_order('toss', 'toss-bank', checkout => { virtual_account => \1 });
    $shop->await_event('toss-bank', 'payment pending');
    $sandbox->settle('toss-bank', 1);
    $shop->await_event('toss-bank', 'payment succeeded');
    $sandbox->fault(saga_id => 'toss-bank', action => 'cancel', fault => 'pending', times => 2);
    $shop->await_event(send_back('toss-bank', [1000]), 'refund pending');
    $shop->await_event(send_back('toss-bank', [2000]), 'refund retry');
    $sandbox->settle('toss-bank', 1);
    $shop->await_event('toss-bank/2', 'refund pending');
    $sandbox->settle('toss-bank', 0);
    $shop->comes_to('toss-bank/1', 'COMPLETED', 'the one that arrived');
    $shop->await_event('toss-bank/2', 'refund rejected');
    is($shop->cases('toss-bank/2'), 'step_failed refund', 'the one that did not has a case');
    is(refunds('toss-bank'),        '1000',               'as the ledger says');
    $shop->sql(q{SELECT saga_resolve('toss-bank/2', 'refund', 'accept', 'paid by hand')});
};

subtest 'an undo waits for such a transfer too' => sub {
    $shop->toss_order('toss-packed', 'toss-bank-undone', checkout => { virtual_account => \1 }, refund_account => $account);
    $shop->await_event('toss-bank-undone', 'payment pending');
    $sandbox->settle('toss-bank-undone', 1);
    $shop->await_event('toss-bank-undone', 'payment succeeded');
    $sandbox->fault(saga_id => 'toss-bank-undone', action => 'cancel', fault => 'pending');
    $shop->await_event(send_back('toss-bank-undone', [1000]), 'refund pending');
    $shop->sql(q{SELECT saga_cancel('toss-bank-undone')});
    $shop->await_event('toss-bank-undone', 'payment.undo pending');
    $sandbox->settle('toss-bank-undone', 1);
    $shop->comes_to('toss-bank-undone',   'CANCELLED cancelled', 'the order');
    $shop->comes_to('toss-bank-undone/1', 'COMPLETED',           'the return');
    is(refunds('toss-bank-undone'), '1000 44000', 'one after the other');
};

$shop->await_webhooks;
is($shop->reconcile('1 hour'), q{}, 'the listings agree with every order and return');
is(open_cases(),               q{}, 'and neither they nor the webhooks opened a case');

subtest 'a Stripe refund that fails' => sub {
    pay('stripe-bounced');
    $sandbox->fault(saga_id => 'stripe-bounced', action => 'refund', fault => 'pending');
    $shop->await_event(send_back('stripe-bounced', [1000]), 'refund pending');
    $sandbox->settle('stripe-bounced', 0);
    $shop->await_event('stripe-bounced/1', 'refund rejected');
    $shop->sql(q{SELECT saga_resolve('stripe-bounced/1', 'refund', 'retry', 'a new card')});
    $shop->comes_to('stripe-bounced/1', 'COMPLETED', 'while pending, and is retried');
    is(refunds('stripe-bounced'), '1000', 'arrives once');

    returns('stripe-bounced', 2000);
    $sandbox->control(POST => '/stripe/bounce', { refund => $shop->data('stripe-bounced/1', 'refund', 'id') });
    $shop->await_webhooks;
    is(open_cases(), 'stripe-bounced/1', 'after its success, it opens a case on the return');
    $shop->subscribe('stripe', lose => \1);
    $sandbox->control(POST => '/stripe/bounce', { refund => $shop->data('stripe-bounced/2', 'refund', 'id') });
    is($shop->reconcile('1 hour'), 'taken_back stripe stripe-bounced/2', 'with no webhook, the listing finds it');
    is(open_cases(),               'stripe-bounced/1 stripe-bounced/2',  'and the order has no case');
};

$shop->finish;
