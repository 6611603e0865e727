# Seeded faults on every request to Stripe, Toss and EasyPost, with webhooks and cancels.  However each
# order ends, the ledger must agree with it.  PROVIDER_ORDERS and PROVIDER_SEED make a longer or another run.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $orders  = $ENV{PROVIDER_ORDERS} // 60;
# The worker reconciles all the while, and must not take an order in flight for a difference.
my $shop = Saga::Test::Shop->start_with(
    'shop',
    Saga::Test::Sandbox->start('--seed', $ENV{PROVIDER_SEED} // 1),
    settings => "reconcile_every = 100ms\nreconcile_rate = 1000\n"
);
my $sandbox = $shop->sandbox;
my $account = { bank => '20', accountNumber => '1', holderName => 'Buyer' };

$shop->define($_, $_, ship => $_ ne 'stripe_easypost') for qw(stripe toss stripe_easypost);
$shop->subscribe($_, copies => 2, delay_ms => 300) for qw(stripe toss);
$sandbox->fault(fault => 'decline', rate => 0.3, service => 'shipping', action => $_) for qw(shipping buy);
$sandbox->fault(fault => 'decline', rate => 0.1,  action => 'confirm');
$sandbox->fault(fault => 'pending', rate => 0.1,  action => $_, ms => 500) for qw(confirm refund cancel);
$sandbox->fault(fault => $_,        rate => 0.03, ms     => 300)
    for qw(delay delay_request drop_request drop_reply hang_up error error_after garble);
$sandbox->fault(fault => $_, rate => 0.05, action => 'confirm', ms => 500)     for qw(stored_error stored_error_after);
$sandbox->fault(fault => $_, rate => 0.1,  undo   => \1, service => 'payment') for qw(stored_error stored_error_after);

for my $number (1 .. $orders) {
    my $definition = (qw(stripe toss stripe_easypost))[ $number % 3 ];
    my $order      = $definition eq 'toss' ? 'toss_order' : 'order';
    $shop->$order($definition, "order-$number", refund_account => $account);
    $shop->sql("SELECT saga_cancel('order-${\ ($number - 2)}')") if $number % 5 == 0;
}

my $unfinished = 'SELECT count(*) FROM saga_instances WHERE NOT finished';
eventually_is($shop->node, $unfinished, 0, 'every order ends by itself');
$shop->await_webhooks;
eventually_is($shop->node, $unfinished, 0, 'also after the last webhook');

my $ledger = literal($sandbox->control(GET => '/ledger'));
is($shop->sql(<<"SQL"), q{}, 'a completed order has one payment and one shipment, and no other has any');
SELECT saga_id, status, wanted.service, sum(change), count(*) FILTER (WHERE change = 1)
FROM saga_instances
CROSS JOIN (VALUES ('payment'), ('shipping')) wanted (service)
LEFT JOIN jsonb_to_recordset($ledger) l (saga_id text, service text, change int) USING (saga_id, service)
GROUP BY 1, 2, 3
HAVING coalesce(sum(change), 0) <> (status = 'COMPLETED')::int OR count(*) FILTER (WHERE change = 1) > 1
SQL
is($shop->sql(q{SELECT * FROM saga_cases WHERE closed_at IS NULL AND kind <> 'cancel_too_late'}),
    q{}, 'no case is left open');
is($shop->sql('SELECT count(DISTINCT status) FROM saga_instances'), 2, 'some completed and some were cancelled');
note $shop->sql('SELECT status, reason, count(*) FROM saga_instances GROUP BY 1, 2 ORDER BY 1, 2');

$shop->finish;
