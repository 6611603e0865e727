# The worker reconciles by itself: in pages, at its rate, once among all workers, and on from where it stopped.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Saga::Test::Worker qw(shift_time);
use Test::More;

my $sandbox = Saga::Test::Sandbox->start('--behind', 300);
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => "reconcile_every = off\n");
my $fast    = "reconcile_rate = 1000\n";
my $hours   = 0;

$shop->define($_, $_, pack => 1) for qw(stripe toss);

sub pay {
    my ($provider, $saga_id) = @_;
    if   ($provider eq 'toss') { $shop->toss_order('toss', $saga_id) }
    else                       { $shop->order('stripe', $saga_id) }
    return $shop->await_event($saga_id, $provider eq 'toss' ? 'payment succeeded' : 'capture succeeded');
}

sub await_run {
    my (@workers) = @_;
    for my $queue (qw(stripe toss)) {
        poll("a run of $queue", sub { grep { $_->output =~ /"reconciled","queue":"$queue"/ } @workers });
    }
    return;
}

sub next_hour {
    $hours++;
    return shift_time($shop->node, "$hours hours");
}

sub listings {
    return join q{ }, map { $sandbox->count_of("list_$_") } qw(intents events transactions);
}

# Ours are on the last page of each listing, behind other people's.
pay('stripe', 'first-stripe');
$sandbox->plant('refund', 'stripe', 'first-stripe');
my %payment = (amount => 5000, currency => 'usd', payment_method => 'pm_card_visa', confirm => 'true');
$sandbox->stripe(POST => 'payment_intents', %payment) for 1 .. 250;
for my $number (1 .. 510) {
    $sandbox->control(POST => '/toss/checkout', { orderId => "other-$number", amount => 1000 });
    $sandbox->plant('charge', 'toss', "other-$number");
}
pay('toss', 'first-toss');
$sandbox->plant('refund', 'toss', 'first-toss');
is(listings(), '0 0 0', 'with reconcile_every = off, nothing is listed');

subtest 'two workers with the default interval' => sub {
    my @workers = map { $shop->run_worker(settings => $fast) } 1 .. 2;
    await_run(@workers);
    is($shop->cases("first-$_"), 'conflict payment', "$_: the refund on the last page has a case") for qw(stripe toss);
    like(join(q{}, map { $_->output } @workers), qr/found a difference","saga_id":"first-toss".*"taken_back"/, 'and is logged');
    $_->wait_for_output(qr/database is up/) for @workers;
    is($_->stop,   0,       'a worker stops') for @workers;
    is(listings(), '3 3 2', 'each page was read once');

    my $again = $shop->run_worker(settings => $fast);
    $again->wait_for_output(qr/database is up/);
    my $asked = q{SELECT count(*) FROM pg_stat_activity WHERE state = 'idle' AND query LIKE '%saga_reconcile_claim%'};
    eventually_is($shop->node, $asked, 1, 'a restarted worker asks for a run');
    $again->stop;
    is(listings(), '3 3 2', 'and gets none within the hour');
};

# The sandbox's clock is five minutes behind, so these are listed as older than the last run.
subtest 'windows overlap' => sub {
    next_hour();
    for my $provider (qw(stripe toss)) {
        pay($provider, "lagging-$provider");
        $sandbox->plant('refund', $provider, "lagging-$provider");
    }
    my $worker = $shop->run_worker(settings => $fast);
    await_run($worker);
    $worker->stop;
    is($shop->cases("lagging-$_"), 'conflict payment', "$_: a change that is listed late is found") for qw(stripe toss);
};

for my $ending (qw(stop kill9)) {
    subtest "a run that ends with $ending" => sub {
        next_hour();
        my $before = $sandbox->count_of('list_intents');
        $sandbox->fault(action => 'list_intents', fault => 'delay', ms => 600_000, skip => 2);
        my $worker = $shop->run_worker(settings => $fast);
        poll('the third page', sub { $sandbox->count_of('list_intents') == $before + 3 });
        my $status = $worker->$ending;
        is($status, 0, 'SIGTERM does not wait for the page') if $ending eq 'stop';
        next_hour()                                          if $ending eq 'kill9';

        $worker = $shop->run_worker(settings => $fast);
        $worker->wait_for_output(qr/"reconciled","queue":"stripe"/);
        $worker->stop;
        is($sandbox->count_of('list_intents'), $before + 4, 'goes on with the page that it was at');
    };
}

subtest 'the rate' => sub {
    next_hour();
    my $seen = @{ $sandbox->control(GET => '/requests') };
    $sandbox->fault(action => 'list_intents', fault => 'error', status => 429, retry_after => 2, skip => 1);
    my $worker = $shop->run_worker(settings => "rate = 10\n");
    await_run($worker);
    $worker->stop;

    my @requests = grep { $_->{seq} > $seen && $_->{provider} eq 'stripe' } @{ $sandbox->control(GET => '/requests') };
    my ($refused) = grep { $requests[$_]{status} == 429 } 0 .. $#requests;
    cmp_ok($requests[ $refused + 1 ]{at_ms} - $requests[$refused]{at_ms}, '>=', 2000, 'Retry-After is obeyed');
    my @later = @requests[ $refused + 1 .. $#requests ];
    cmp_ok(scalar @later, '>=', 8, 'the run goes on');

    # The first may have arrived late, but it did not leave before the pause was over.
    cmp_ok($later[-1]{at_ms} - $requests[$refused]{at_ms}, '>=', 2000 + 190 * $#later, 'at half of the queue\'s rate');
};

subtest 'a reply beyond 1 MB' => sub {
    my %large = map { ("metadata[note$_]" => 'x' x 500) } 1 .. 20;
    pay('stripe', 'behind-large');
    $sandbox->plant('refund', 'stripe', 'behind-large');
    $sandbox->stripe(POST => 'payment_intents', %payment, %large) for 1 .. 110;
    like($shop->reconcile('1h'), qr/^(?!.*exit).*taken_back stripe behind-large/s, 'is read in smaller pages');
};

subtest 'a payment that cannot be judged yet' => sub {
    pay('stripe', 'locked');
    $sandbox->plant('refund', 'stripe', 'locked');
    my $lock = start_program([ 'psql', '-Xc', q{BEGIN; SELECT FROM saga.saga WHERE saga_id = 'locked' FOR UPDATE; SELECT pg_sleep(600)} ],
        node_env($shop->node));
    my $sleeper = q{FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%FOR UPDATE%'};
    eventually_is($shop->node, "SELECT count(*) $sleeper", 1, 'its saga is locked');
    my $worker = $shop->run_worker(settings => "${fast}reconcile_every = 1s\n");
    $worker->wait_for_output(qr/"reconciled","queue":"stripe".*undecided 1/);
    is($shop->cases('locked'), q{}, 'so it is undecided');

    # Stripe forgets events after 30 days, and the intents are now listed as none, so only its name leads to it.
    $sandbox->fault(action => 'list_intents', fault => 'error', status => 200, body => { data => [], has_more => \0 }, times => 0);
    $sandbox->control(POST => '/clock', { ms => 31 * 86_400_000 });
    my $runs = sub { scalar(() = $worker->output =~ /"reconciled","queue":"stripe"/g) };
    my $then = $runs->();
    poll('a run with empty listings', sub { $runs->() >= $then + 2 });
    $shop->sql("SELECT pg_terminate_backend(pid) $sleeper");
    $lock->finish;
    ok(poll('the case', sub { $shop->cases('locked') eq 'conflict payment' }), 'and a later run comes back to it');
    $worker->stop;
};

$shop->finish;
