# Whenever the server or the worker is killed, an order ends as it would have, and the providers
# do each thing once.  A worker that dies every time leaves the order with a person.
use strict;
use warnings;

use Saga::Test qw(:all sql);
use Saga::Test::Sandbox;
use Test::More;

my $sandbox = Saga::Test::Sandbox->start;
my $node    = start_node('main');

my %service_of    = (payments => 'payment', shipping => 'shipping', mail => 'mail');
my $configuration = join q{}, map {"[queue $_]\nurl = ${\ $sandbox->url}/$service_of{$_}\n"} keys %service_of;

sql(q{
    SELECT saga_restock('SKU-A', 1000);
    SELECT saga_define('order', '{"deadline": "30 days", "steps": [
        {"name": "inventory", "hold": "$.input.items", "ttl": "30 days"},
        {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment",
         "undo": "refund", "undo_lookup": "find_refund", "timeout": "10 minutes", "review_after": "1 day"},
        {"name": "allocation", "confirm": "inventory"},
        {"name": "shipping", "queue": "shipping", "action": "create", "lookup": "find_shipment", "pivot": true,
         "timeout": "10 minutes"},
        {"name": "receipt", "queue": "mail", "action": "send", "timeout": "10 minutes"}]}')});

# An order whose id begins with "refused" cannot be shipped.
sub place {
    my (@ids) = @_;
    $sandbox->fault(saga_id => $_, action => 'create', fault => 'decline') for grep {/^refused/} @ids;
    return sql(qq{
        SELECT saga_start('order', id, '{"items": [{"sku": "SKU-A", "quantity": 1}], "amount": 45000, "currency": "KRW"}')
        FROM jsonb_array_elements_text(${\ literal(\@ids)}) id});
}

sub result_of {
    my ($id) = @_;
    return sql("SELECT concat_ws(' ', status, reason) FROM saga_instances WHERE saga_id = '$id'") . ': '
        . $sandbox->ledger($id);
}

sub right_result_of {
    my ($id) = @_;
    return $id =~ /^refused/
        ? 'CANCELLED shipping_rejected: authorize 45000 KRW, refund 45000 KRW'
        : 'COMPLETED: authorize 45000 KRW, create, send';
}

# Moves the clock of every new session past all leases, and sweeps.  No worker may be running.
my $hours_skipped = 0;
sub skip_hours {
    my ($hours) = @_;
    $hours_skipped += $hours;
    sql("ALTER DATABASE postgres SET saga.time_shift = '$hours_skipped hours'");
    return sql('SELECT saga_sweep(10000)');
}

sub finish_with_new_worker {
    my ($name) = @_;
    skip_hours(1);
    my $worker = start_worker($node, $configuration);
    eventually_is($node, 'SELECT count(*) FROM saga_instances WHERE finished_at IS NULL', 0, $name);
    $worker->stop;
    return;
}

# The test plays the worker, and the server crashes after every call.
for my $id ('sold-in-steps', 'refused-in-steps') {
    place($id);
    crash_node($node);
    while (my ($command) = @{ query_json($node, "SELECT * FROM saga_claim('{payments,shipping,mail}')") }) {
        crash_node($node);
        my $reply = $sandbox->request(POST => "/$service_of{$command->{queue}}", $command,
            'Idempotency-Key' => qq{"$command->{idempotency_key}"})->{json};
        sql("SELECT saga_advance('$id', '$command->{command}', '$reply->{outcome}', attempt => $command->{attempt})");
        crash_node($node);
    }
    is(result_of($id), right_result_of($id), "$id: a crash after every call changes nothing");
}

# The real worker, with one order held at each call: before the provider acts, and after.
for my $victim (qw(worker server)) {
    my %action_of;
    for my $action (qw(authorize create send refund)) {
        for my $moment (qw(before after)) {
            my $id = ($action eq 'refund' ? 'refused' : 'sold') . "-$victim-killed-$moment-$action";
            $action_of{$id} = $action;
            $sandbox->fault(saga_id => $id, action => $action, ms => 60_000,
                fault => $moment eq 'before' ? 'delay_request' : 'delay');
        }
    }
    my $worker = start_worker($node, $configuration);
    place(keys %action_of);
    poll('each order to reach its call', sub {
        sql("SELECT string_agg(command, ' ' ORDER BY command) FROM saga_outbox WHERE worker IS NOT NULL") eq
            'payment payment payment.undo payment.undo receipt receipt shipping shipping';
    });
    poll("$_ to take effect", sub { $sandbox->ledger($_, action => $action_of{$_}) }) for grep {/after/} keys %action_of;

    if   ($victim eq 'worker') { $worker->kill9 }
    else                       { $node->stop('immediate') }

    # The providers act and reply now, to a worker that is dead or has no database.
    $sandbox->control(DELETE => '/faults');
    $sandbox->control(POST => '/clock', { ms => 60_000 });
    if ($victim eq 'worker') {
        finish_with_new_worker('a new worker finishes what the dead one had leased');
    }
    else {
        $node->start;
        eventually_is($node, 'SELECT count(*) FROM saga_instances WHERE finished_at IS NULL',
            0, 'the worker reconnects and delivers the replies that it held');
        $worker->stop;
    }
    is(result_of($_), right_result_of($_), $_) for sort keys %action_of;
}

# Under load, at whatever moment a number of orders has been reached.
my @crowd = map { ($_ % 5 ? 'sold' : 'refused') . "-in-crowd-$_" } 1 .. 150;
$sandbox->fault(mode => 'execute', fault => 'delay', ms => 30, rate => 0.5);
place(@crowd);
for my $round (1 .. 6) {
    my $requests = @{ $sandbox->control(GET => '/requests') };
    my $worker   = start_worker($node, $configuration =~ s/^(url.*)/$1\nconcurrency = 4/gmr);
    poll('some calls', sub {
        @{ $sandbox->control(GET => '/requests') } > $requests + 20 || sql('SELECT count(*) FROM saga_outbox') == 0;
    });
    crash_node($node) if $round % 2 == 0;
    $worker->kill9;
    skip_hours(1);
}
finish_with_new_worker('a crowd of orders finishes through six kills and three crashes');
my %status_of = map { $_->{saga_id} => $_->{status} }
    @{ query_json($node, "SELECT saga_id, concat_ws(' ', status, reason) AS status FROM saga_instances") };
is_deeply(
    { map { $_ => "$status_of{$_}: " . $sandbox->ledger($_) } @crowd },
    { map { $_ => right_result_of($_) } @crowd },
    'each as it should'
);
cmp_ok(sql("SELECT count(*) FROM saga_history WHERE saga_id ~ 'crowd' AND event = 'lease_expired'"),
    '>', 0, 'though the kills caught calls in flight');
is(sql('SELECT available, reserved, confirmed FROM saga_stock'), '867|0|133', 'only what was sold left the stock');
$sandbox->control(DELETE => '/faults');

# Kills a worker during each call that it makes for a saga, until nothing is left but a case.
sub kill_every_attempt {
    my ($id, $definition) = @_;
    $sandbox->fault(saga_id => $id, fault => 'delay', ms => 600_000, times => 0);
    sql("SELECT saga_define('$id', '$definition'), saga_start('$id', '$id')");
    for my $kills (0 .. 10) {
        return $kills if sql("SELECT status FROM saga_instances WHERE saga_id = '$id'") eq 'NEEDS_REVIEW';
        my $worker = start_worker($node, $configuration);
        poll('the next attempt', sub { $sandbox->requests($id) > $kills });
        $worker->kill9;
        skip_hours(5) for 1, 2;    # The lease ends, and then the delay before a retry.
    }
    return 'no end to the';
}

my $open_cases = "SELECT command, kind FROM saga_cases WHERE closed_at IS NULL AND saga_id =";
my $kills      = kill_every_attempt('without-lookup', '{"deadline": "30 days", "steps": [
    {"name": "payment", "queue": "payments", "undo": "refund", "review_after": "30 days",
     "retry": {"attempts": 3}, "undo_retry": {"attempts": 2}}]}');
is("$kills kills", '5 kills', 'a worker that always dies uses up the attempts, then those of the undo');
is(sql("$open_cases 'without-lookup'"), 'payment.undo|undo_failed', 'and the saga waits for a person');

$kills = kill_every_attempt('with-lookup', '{"deadline": "30 days", "steps": [
    {"name": "payment", "queue": "payments", "lookup": "find_payment", "undo": "refund", "review_after": "1 day"}]}');
is("$kills kills", '3 kills', 'lookups that never return go on for review_after');
is(sql("$open_cases 'with-lookup'"), 'payment|outcome_unknown', 'and then the saga waits for a person');
is(scalar $sandbox->requests('with-lookup', mode => 'execute'), 1, 'with the payment sent only once');

done_testing;
