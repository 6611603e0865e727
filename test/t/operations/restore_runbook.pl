# The steps of docs/restores.md, after orders were shipped, refunded and first placed in the time that the backup lacks.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $off     = "reconcile_every = off\n";
my $sandbox = Saga::Test::Sandbox->start;
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => $off);
my $node    = $shop->node;
my $since   = $shop->sql(q{SELECT now() - interval '1 minute'});
my ($activate, $list_cases, $list_orphans, $deactivate) = slurp_file('docs/restores.md') =~ /^```sql\n(.*?)^```/msg;

$shop->define($_,         $_, ship => 1) for qw(stripe toss);
$shop->define('easypost', 'stripe_easypost');
my @kinds = qw(stripe toss easypost);

sub place {
    my ($kind, $fate) = @_;
    return $kind eq 'toss' ? $shop->toss_order($kind, "$kind-$fate") : $shop->order($kind, "$kind-$fate");
}

sub await_none {
    my ($condition, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return eventually_is($node, "SELECT string_agg(saga_id || ' ' || state, ', ') FROM saga_instances WHERE $condition", q{}, $name);
}

# What the providers have made for an order, and what of that stands: "payments made/standing, shipments made/standing".
sub effects {
    my ($saga_id) = @_;
    my @counts;
    for my $service (qw(payment shipping)) {
        my @changes = map { $_->{change} } $sandbox->rows('/ledger', $saga_id, service => $service);
        my $made    = grep { $_ > 0 } @changes;
        push @counts, "$made/" . ($made - grep { $_ < 0 } @changes);
    }
    return join q{ }, @counts;
}

# At the backup, the orders named "paid" wait for their shipment, and those named "new" for their payment.
my @fates = qw(shipped regretted refunded waiting);
$shop->sql(q{SELECT saga_pause('shipping'), saga_pause('easypost')});
for my $kind (@kinds) { place($kind, "paid-$_") for @fates }
await_none(q{saga_id NOT IN (SELECT saga_id FROM saga_outbox WHERE paused)}, 'the first orders are paid');
$shop->sql(q{SELECT saga_pause('stripe'), saga_pause('toss')});
for my $kind (@kinds) { place($kind, "new-$_") for @fates }
my $dump = temp_file(q{});
$node->command_ok([ qw(pg_dump postgres --format=custom --file), $dump ], 'the backup');

# The time that will be lost. No worker gets to the waiting orders.
my $resume = q{SELECT saga_resume(queue) FROM unnest('{stripe,toss,shipping,easypost}'::text[]) queue};
$shop->sql(q{SET session_replication_role = replica; DELETE FROM saga.outbox WHERE saga_id ~ 'waiting'});
for my $kind (@kinds) {
    $sandbox->fault(saga_id => "$kind-new-refunded", service => 'shipping', fault => 'decline');
    $shop->sql("SELECT saga_cancel('$kind-paid-refunded')");
    place($kind, 'lost');
}
$shop->sql($resume);
await_none(q{finished_at IS NULL AND saga_id !~ 'waiting'}, 'the shop goes on');
my %lost = map { $_ => effects($_) } split /\n/, $shop->sql('SELECT saga_id FROM saga_instances');
is($lost{$_}, /refunded/ ? '1/0 0/0' : /paid-waiting/ ? '1/1 0/0' : /waiting/ ? '0/0 0/0' : '1/1 1/1', "before: $_") for sort keys %lost;
$sandbox->control(DELETE => '/faults');

# 1. Restore, two hours later: past every hold and deadline.
is($shop->worker->stop, 0, 'the old worker stops');
$shop->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE query ^@ 'CALL'});
$node->command_ok([ qw(pg_restore --clean --exit-on-error --dbname=postgres), $dump ], 'the restore');
$shop->sql("ALTER DATABASE postgres SET saga.time_shift = '2 hours'; $resume");
my $sweeper = start_program([ 'psql', '-Xc', q{CALL saga_sweep_loop('10 minutes')} ], node_env($node));
my $worker  = $shop->run_worker(settings => $off);
$worker->wait_for_output(qr/inactive/);

# 2. Reconcile.
like($shop->reconcile($since), qr/taken_back stripe stripe-paid-refunded, taken_back toss toss-paid-refunded/, 'refunds are found');
$shop->sql(q{SELECT saga_cancel(saga_id) FROM saga_instances WHERE saga_id ~ 'regretted'});
is_deeply({ map { $_ => effects($_) } keys %lost }, \%lost, 'nothing has been sent so far');

# 3. Activate.
is($shop->sql($activate), 't', 'the activation');
await_none(q{status IN ('RUNNING', 'COMPENSATING') OR saga_id IN (SELECT saga_id FROM saga_outbox)}, 'every saga ends, or has a case');

# 4. Settle the cases.
for my $kind (qw(conflict outcome_unknown)) {
    $shop->sql(<<~"SQL");
        SELECT saga_resolve(saga_id, command, 'rejected', 'it was refunded in the lost time, and has not shipped')
        FROM saga_cases WHERE closed_at IS NULL AND kind = '$kind' AND saga_id ~ 'refunded'
        SQL
}
for my $saga_id (sort grep { !/lost/ } keys %lost) {
    my $is_refunded = $saga_id =~ /refunded/;
    eventually_is($node, "SELECT status FROM saga_instances WHERE saga_id = '$saga_id'",
        $is_refunded ? 'CANCELLED' : 'COMPLETED', "$saga_id ends as the providers have it");
    is(effects($saga_id), $is_refunded ? '1/0 0/0' : '1/1 1/1', "$saga_id: charged once, and either shipped once or refunded");
}
is($shop->sql($list_cases) =~ s/^\S+-regretted\|\w+\|cancel_too_late\n?//mgr, q{}, 'only the late cancels still have a case');
is($shop->sql('SELECT available, reserved, confirmed FROM saga_stock'), '982|0|18', 'the stock is that of the known orders');

# 5. The orders that were first placed in the lost time.
is(join(q{ }, sort $shop->sql($list_orphans) =~ /^(\w+-\w+)/mg), 'easypost-lost stripe-lost', 'those paid at Stripe are orphans');
is(join(', ', grep {/^(orphan|unowned|exit)/} split /, /, $shop->reconcile($since)),
    'orphan stripe, orphan stripe, unowned toss', 'and the one paid at Toss is printed');
is(effects("$_-lost"), '1/1 1/1', "$_-lost is left alone") for @kinds;

is($shop->sql($deactivate), 't', 'the page can deactivate too');
is($worker->stop, 0, 'the worker stops cleanly');
done_testing();
