# Toss's own ways: virtual accounts, unsigned webhooks, and a confirmation that nothing can stop.
use strict;
use warnings;

use HTTP::Tiny;
use Saga::Test::Shop;
use Test::More;

my $shop    = Saga::Test::Shop->start;
my $sandbox = $shop->sandbox;
my @account = (checkout => { virtual_account => \1 });
my $won     = '45000 KRW';

$shop->define('quick',        'toss');
$shop->define('patient',      'toss', delay => '1 hour');
$shop->define('patient_ship', 'toss', delay => '1 hour', ship => 1);

$shop->toss_order('quick', 'polled',   @account);
$shop->toss_order('quick', 'tampered', checkout => { amount => 450, visible => \1 });
$sandbox->fault(
    saga_id => 'bank-away',
    action  => 'confirm',
    fault   => 'stored_error',
    status  => 403,
    code    => 'NOT_AVAILABLE_BANK'
);
$shop->toss_order('quick', 'bank-away');

$shop->await_event('polled', 'payment pending');
is($shop->data('polled', 'payment', 'account_number'), 'X6505636518308', 'the result says where to deposit');
$sandbox->settle('polled', 1);
$shop->reaches('polled',    'COMPLETED',                  "deposit $won", 'a deposit, found by a lookup');
$shop->reaches('tampered',  'CANCELLED payment_rejected', q{},            'a checkout for less than the order');
$shop->reaches('bank-away', 'COMPLETED',                  "confirm $won", 'a passing error that Toss replays');

# No lookup falls due for the patient ones, and each event comes twice.
$shop->subscribe('toss', copies => 2);
my @waiting = qw(deposited expired withdrawn claimed);
$shop->toss_order('patient', $_, @account) for @waiting;
$sandbox->fault(saga_id => 'returned', service => 'shipping', fault => 'decline');
$shop->toss_order('patient_ship', 'returned', @account,
    refund_account => { bank => '20', accountNumber => '1', holderName => '김민준' });
$shop->await_event($_, 'payment pending') for @waiting, 'returned';

$sandbox->settle($_,        1) for qw(deposited returned);
$sandbox->settle('expired', 0);
$shop->sql(q{SELECT saga_cancel('withdrawn')});
$shop->reaches('deposited', 'COMPLETED',                   "deposit $won", 'a deposit, told by a webhook');
$shop->reaches('expired',   'CANCELLED payment_rejected',  q{},            'no deposit, told by a webhook');
$shop->reaches('returned',  'CANCELLED shipping_rejected', "deposit $won, cancel $won", 'a deposit goes back');
$shop->reaches('withdrawn', 'CANCELLED cancelled',         q{},                         'cancelled before the deposit');
$sandbox->settle('withdrawn', 1);
is($sandbox->ledger('withdrawn'), q{}, 'its account takes no deposit');

my $claim = HTTP::Tiny->new(map { $_ => undef } qw(proxy http_proxy https_proxy))
    ->post($shop->webhook_url('toss'), { content => '{"data": {"orderId": "claimed", "status": "DONE"}}' });
is($claim->{status}, 200, 'a webhook that claims a deposit is answered');
$shop->reaches('claimed', 'PAYMENT_PENDING', q{}, 'and not believed');

$sandbox->fault(saga_id => 'inflated', action => 'confirm', fault => 'wrong_amount');
$shop->toss_order('patient', 'inflated');
$shop->await_event('inflated', 'payment reversed');
$shop->await_webhooks;
$shop->reaches('inflated', 'NEEDS_REVIEW payment_reversed', 'confirm 45001 KRW', 'a webhook does not make another amount a success');

for my $saga_id (qw(unseen outwaited)) {
    $sandbox->fault(saga_id => $saga_id, action => 'confirm', fault => 'delay_request', ms    => 300_000);
    $sandbox->fault(saga_id => $saga_id, action => 'confirm', fault => 'drop_request',  times => 0);
    $shop->toss_order('quick', $saga_id, checkout => { visible => $saga_id eq 'outwaited' ? \1 : \0 });
}
for my $saga_id (qw(unseen outwaited)) {
    $shop->await_event($saga_id, 'payment unknown');
    $shop->sql("SELECT saga_cancel('$saga_id')");
}
$shop->await_event('outwaited', 'payment.undo pending');
$shop->reaches('unseen', 'CANCELLED cancelled', q{}, 'cancelled with its confirmation on the way');
$sandbox->control(POST => '/clock', { ms => 300_000 });
$shop->await_webhooks;
$shop->reaches($_, 'CANCELLED cancelled', "confirm $won, cancel $won", "$_: the late charge is returned")
    for qw(unseen outwaited);

is($shop->cases($_), q{}, "$_ has no case") for @waiting, 'returned';
$shop->finish;
