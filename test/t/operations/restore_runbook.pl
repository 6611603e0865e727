# The steps of docs/recovery.md#restore, after orders were shipped, refunded and first placed in the time that the backup lacks.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Page;
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $off     = "reconcile_every = off\n";
my $sandbox = Saga::Test::Sandbox->start;
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => $off);
my $node    = $shop->node;
my $since   = $shop->sql(q{SELECT now() - interval '1 minute'});
my $page    = Saga::Test::Page->new('docs/recovery.md');
my ($activate, $list_cases, $list_orphans, $deactivate) =
    map { $page->take(sql => qr/\b$_\b/) } qw(saga_activate saga_cases saga_orphans saga_deactivate);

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
    place($kind, $_) for qw(lost lost-again);
}
$shop->sql($resume);
await_none(q{finished_at IS NULL AND saga_id !~ 'waiting'}, 'the shop goes on');
my $inputs = q{SELECT jsonb_agg(jsonb_build_object('definition', definition, 'saga_id', saga_id, 'input', data))
               FROM saga_instances JOIN saga_data USING (saga_id) WHERE saga_id ~ '%s$' AND kind = 'input'};
my %starts = map { $_ => literal($shop->sql(sprintf $inputs, $_)) } qw(lost again);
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

$shop->sql("SELECT saga_start_many($starts{again})");

# 2. Reconcile.
like($shop->reconcile($since), qr/taken_back stripe stripe-paid-refunded, taken_back toss toss-paid-refunded/, 'refunds are found');
my @orphans = map { ("$_-lost", "$_-lost-again") } sort @kinds;

sub orphans {
    return [ sort map { s/(-paymen\w*-\w+)?\|.*//r } split /\n/, $shop->sql($list_orphans) ];
}
is_deeply(orphans(), \@orphans, 'the orphans are the orders that were first placed in the lost time, and no others');
is($shop->sql("SELECT string_agg(disposition, ' ') FROM saga_start_many($starts{lost})"),
    'invalid invalid invalid', 'they cannot be started again');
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
is($shop->sql($list_cases) =~ s/^\S+-regretted\|\w+\|cancel_too_late\n?//mgr,
    join(q{}, map {"$_-lost-again|*|error\n"} sort @kinds),
    'only the late cancels still have a case, and the orders that were started again before the reconciliation');
is($shop->sql('SELECT available, reserved, confirmed FROM saga_stock'), '979|3|18', 'the stock is that of the known orders');

# 5. The orders that were first placed in the lost time.
$shop->reconcile($since);
is_deeply(orphans(), \@orphans, 'they are still listed');
is(effects($_), '1/1 1/1', "$_ is left alone") for @orphans;
$sandbox->plant('refund', $_, "$_-lost") for qw(stripe toss);
$shop->reconcile($since);
is_deeply(orphans(), [ grep { !/^(?:stripe|toss)-lost$/ } @orphans ], 'a refund takes one off the list');
is($shop->sql("SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_start_many($starts{lost}) WHERE disposition = 'applied'"),
    'stripe-lost toss-lost', 'and frees its id');
for my $saga_id (grep {/again/} @orphans) {
    $shop->sql("SELECT saga_cancel('$saga_id'); SELECT saga_resolve('$saga_id', '*', 'retry', 'it has shipped')");
    eventually_is($node, "SELECT status FROM saga_instances WHERE saga_id = '$saga_id'", 'CANCELLED', "the second $saga_id can be cancelled");
    is(effects($saga_id), '1/1 1/1', 'which refunds nothing');
}

is($shop->sql($deactivate), 't', 'the page can deactivate too');
is($worker->stop, 0, 'the worker stops cleanly');
done_testing();
