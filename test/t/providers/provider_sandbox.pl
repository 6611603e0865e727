# The sandbox itself: a test that passes against it means something only if its traps are set.
use strict;
use warnings;

use MIME::Base64 qw(encode_base64);
use POSIX        qw(strftime);
use Saga::Test   qw(:all);
use Saga::Test::Sandbox;
use Test::More;

my $sandbox = Saga::Test::Sandbox->start;

sub advance {
    my ($seconds) = @_;
    return $sandbox->control(POST => '/clock', { ms => $seconds * 1000 });
}

sub outcome {
    my ($target, $saga_id, %command) = @_;
    my $command =
        { saga_id => $saga_id, action => 'pay', effect_id => $saga_id, idempotency_key => $saga_id, %command };
    return $target->request(POST => '/payment', $command)->{json}{outcome};
}

my @undo = (action => 'refund', undo => \1);
outcome($sandbox, 'twice') for 1, 2;
is($sandbox->ledger('twice'), 'pay', 'one key makes one effect');
outcome($sandbox, 'twice', idempotency_key => 'other');
is($sandbox->ledger('twice'),                                    'pay, pay', 'a second key charges twice');
is(outcome($sandbox, 'early', mode => 'lookup'),                 'absent',   'a lookup finds nothing');
is(outcome($sandbox, 'early', @undo, idempotency_key => 'undo'), 'absent',   'and an undo nothing to undo');
is(outcome($sandbox, 'early'),                                   'rejected', 'which leaves a tombstone');

for my $case ([ -600, 'retry' ], [ 600, 'succeeded' ]) {
    my $in_seoul = strftime('%Y-%m-%dT%H:%M:%S.5+09:00', gmtime time + 9 * 3600 + $case->[0]);
    is(outcome($sandbox, "lease$case->[0]", expires_at => $in_seoul), $case->[1], "a lease that ends in $case->[0] s");
}

for my $amount (0, 45_000, -5, 9_007_199_254_740_993, 19.99, '7') {
    my $payload = { amount => $amount, currency => 'KRW' };
    my $exact   = $amount == 7 || $amount != int $amount ? undef : $amount;
    my $command = { saga_id => "a$amount", effect_id => "a$amount", idempotency_key => "a$amount", payload => $payload };
    is($sandbox->request(POST => '/payment', $command)->{json}{result}{amount}, $exact, "only an integer is an amount, and exact: $amount");
    my ($row) = @{ $sandbox->request(GET => "/ledger?saga_id=a$amount")->{json} };
    is_deeply([ @{$row}{qw(amount details)} ], [ $exact, $payload ], 'and the ledger has it, with the payload');
}

my $refusal = $sandbox->request(POST => '/faults', { fault => 'decline', sagaid => 'x' });
like($refusal->{json}{error}, qr/"sagaid"/, 'a misspelt rule is refused by name');

sub declined {
    my ($seed, @order) = @_;
    my $seeded =
        Saga::Test::Sandbox->start('--seed', $seed, '--faults', temp_file('[{"fault": "decline", "rate": 0.5}]'));
    return join q{ }, sort { $a <=> $b } grep { outcome($seeded, "s$_") eq 'rejected' } @order;
}
is(declined(7, 1 .. 40), declined(7, reverse 1 .. 40), 'a seed strikes the same sagas in any order');
isnt(declined(7, 1 .. 40), declined(8, 1 .. 40), 'and another seed strikes others');

sub stripe {
    my ($method, $path, $form, $key) = @_;
    return $sandbox->request(
        $method, "/stripe/v1/$path", $form,
        Authorization => 'Bearer sk_test_1',
        $key ? ('Idempotency-Key' => $key) : ()
    );
}

my $charge = 'amount=50&currency=usd&payment_method=pm_1&confirm=true&metadata[saga_id]=s';
my $search = q{payment_intents/search?query=metadata['saga_id']:'s'};
$sandbox->fault(saga_id => 's', fault => 'stored_error_after');
stripe(POST => 'payment_intents', $charge, 'k');
my $replay = stripe(POST => 'payment_intents', $charge, 'k');
is("$replay->{status} $replay->{headers}{'idempotent-replayed'}", '500 true', 'Stripe replays a 500');
is(stripe(POST => 'payment_intents', "$charge&x=1", 'k')->{json}{error}{type},
    'idempotency_error', 'and checks the parameters');
is(scalar @{ stripe(GET => $search)->{json}{data} }, 0, 'its search lags');
advance(86_400);
is(scalar @{ stripe(GET => $search)->{json}{data} }, 1, 'and catches up');
stripe(POST => 'payment_intents', $charge, 'k');
is($sandbox->ledger('s'), 'authorize 50 USD, authorize 50 USD', 'a day later the same key charges again');

my $price   = 'amount=1999&currency=usd';
my %refusals = (
    "$price&payment_method_types[]=card"           => qr/unknown parameter: payment_method_types/,
    "$price&metadata=x"                            => qr/unknown parameter/,
    "$price&customer="                             => qr/cannot be empty/,
    "$price&capture_method=later"                  => qr/Invalid value/,
    "$price&off_session=true"                      => qr/only be used with confirm/,
    "$price&description=${\ ('x' x 1001)}"         => qr/too long/,
    "$price&metadata[${\ ('k' x 41)}]=v"           => qr/up to 40/,
    "$price&metadata[k]=${\ ('v' x 501)}"          => qr/up to 500/,
    join('&', $price, map { "metadata[k$_]=v" } 0 .. 50) => qr/up to 50 keys/,
    'amount=19.99&currency=usd'                    => qr/Invalid positive integer/,
    'amount=1000000000000&currency=idr'            => qr/too large/,
    'amount=29&currency=gbp'                       => qr/below the minimum/,
    'amount=1999&currency=kwd'                     => qr/too many decimals/,
    'amount=1999&currency=won'                     => qr/Invalid currency/,
    'amount=1999'                                  => qr/Missing required param: currency/,
);
like(stripe(POST => 'payment_intents', $_, 'refused')->{json}{error}{message}, $refusals{$_}, 'Stripe refuses ' . substr $_, 0, 55)
    for sort keys %refusals;
is(stripe(POST => 'payment_intents', $price, 'k' x 256)->{status}, 400, 'and a long key');
my $accepted = stripe(POST => 'payment_intents', "amount=30&currency=GBP&metadata[${\ ('k' x 40)}]=${\ ('%ED%95%9C' x 500)}", 'refused');
is($accepted->{json}{currency}, 'gbp', 'it takes what is just within the limits, and has stored no refusal under the key');
is(stripe(GET => "payment_intents/$accepted->{json}{id}?x=1")->{json}{error}{code}, 'parameter_unknown', 'a query is checked too');

sub toss_confirm {
    my ($order_id, $key, $seconds_later) = @_;
    my $order = { orderId => $order_id, amount => 100 };
    my $paid  = $sandbox->control(POST => '/toss/checkout', $order);
    advance($seconds_later) if $seconds_later;
    return $sandbox->request(
        POST => '/toss/v1/payments/confirm',
        { %{$order}, %{$paid} },
        Authorization     => 'Basic ' . encode_base64('test_sk_1:', q{}),
        'Idempotency-Key' => $key
    )->{json};
}
toss_confirm('order-1', 'k');
is(toss_confirm('order-2', 'k')->{orderId},    'order-1', 'Toss answers a reused key with another order');
is(toss_confirm('order-3', 'k3', 600)->{code}, 'NOT_FOUND_PAYMENT_SESSION', 'and lets a checkout expire');

my $cancel = '/toss/v1/payments/' . toss_confirm('order-4', 'k4')->{paymentKey} . '/cancel';
for my $case ([ 201, 400 ], [ 200, 200 ]) {
    my $reply = $sandbox->request(POST => $cancel, { cancelReason => '취' x $case->[0] }, Authorization => 'Basic ' . encode_base64('test_sk_1:', q{}));
    is($reply->{status}, $case->[1], "a reason of $case->[0] characters");
}
is($sandbox->request(GET => "/$_")->{status},  401, "$_ needs its API key") for qw(stripe toss easypost);

$sandbox->control(POST => '/outage', { ms => 600_000 });
is($sandbox->request(GET => '/healthz')->{status}, 599, 'an outage refuses connections');
$sandbox->process->signal('USR1');
ok(poll('the end of the outage', sub { $sandbox->request(GET => '/healthz')->{success} }), 'until SIGUSR1');
is(start_program([qw(saga-sandbox --lifetime 1)])->finish, 0, 'it stops by itself');

done_testing();
