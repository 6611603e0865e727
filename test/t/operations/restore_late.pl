# A restore so late that Stripe has forgotten its idempotency keys, and payments that only their time shows to be ours.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $days    = 2 * 86_400;
my $off     = "reconcile_every = off\n";
my $sandbox = Saga::Test::Sandbox->start('--behind', $days);
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => $off);
my $node    = $shop->node;

$shop->define('stripe', 'stripe', ship => 1);
$shop->sql(q{SELECT saga_pause('stripe')});
$shop->order('stripe', 'sold');
my $dump = temp_file(q{});
$node->command_ok([ qw(pg_dump postgres --format=custom --file), $dump ], 'the backup, before the intent is made');
$shop->sql(q{SELECT saga_resume('stripe')});
$shop->comes_to('sold', 'COMPLETED', 'in the lost time');

# An intent as the action "create" leaves it, which the buyer has then paid in the browser.
sub intent {
    my ($saga_id, $installation) = @_;
    my %marks = (id => $saga_id, effect_id => "$saga_id-intent-010123456789abcdef", installation => $installation);
    return $sandbox->stripe(
        POST   => 'payment_intents',
        amount => 5000, currency => 'usd', payment_method => 'pm_card_visa', confirm => 'true',
        map { ("metadata[saga_$_]" => $marks{$_}) } grep { $marks{$_} } keys %marks
    );
}
intent('long-ago');
$sandbox->control(POST => '/clock', { ms => 1000 * $days });
intent('by-0.1.0');
intent('another-shop', 'f' x 32);
intent('only-created', $shop->sql('SELECT saga_installation()'));

$shop->worker->stop;
$shop->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE query ^@ 'CALL'});
$node->command_ok([ qw(pg_restore --clean --exit-on-error --dbname=postgres), $dump ], 'the restore');

my $orphans = q{SELECT string_agg(substring(effect_id FROM '(.*)-intent'), ' ' ORDER BY effect_id) FROM saga_orphans};
is($shop->reconcile('3 days'), 'orphan stripe, orphan stripe, unowned stripe, unrecorded stripe sold', 'the findings');
is($shop->sql($orphans), 'by-0.1.0 only-created', 'a payment with no installation is an orphan if it is of the lost time');
$sandbox->plant('refund', 'stripe', 'only-created');
$shop->reconcile('3 days');
is($shop->sql($orphans), 'by-0.1.0', 'one that was only created leaves the list when it is refunded');
$shop->sql(q{SET session_replication_role = replica; UPDATE saga.installation SET created_at = now()});
$shop->reconcile('3 days');
is($shop->sql($orphans), 'another-shop by-0.1.0', 'after a backup of 0.1.0, any mark of the lost time may be ours');

my $worker = $shop->run_worker(settings => $off);
$shop->sql(q{SELECT saga_resume('stripe'), saga_activate('reconciled')});
eventually_is($node, q{SELECT status <> 'RUNNING' FROM saga_instances}, 't', 'the saga comes to rest');
is(scalar(grep { $_->{change} > 0 } $sandbox->rows('/ledger', 'sold', service => 'payment')), 1, 'it is not charged again');
is($shop->cases('sold'), 'unexpected_success payment, conflict payment', 'and has a case');
is($worker->stop, 0, 'the worker stops cleanly');
done_testing();
