# The tour through the PostgreSQL connector: T1 to T7, then the connector's own faults.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test       qw(:all);
use Saga::Test::Tour qw(:all);
use Test::More;

my $node    = start_tour();
my $sweeper = start_sweeper();
my %decline = (card => 'student');

sub tour { my ($query) = @_; return $node->safe_psql('tour', $query) }

sub await_history {
    my ($id, $command, $pattern) = @_;
    return poll("$pattern for $command of $id", sub { history($id, $command) =~ $pattern });
}

define_tour('tour');
define_tour('three_cancels', hotel => { undo_retry => { attempts => 3, delay => '50 ms' } });
define_tour('short_lease',   hotel => { timeout    => '1 second' });
define_tour('looked_up',     hotel => { timeout    => '1 second', lookup => 'FIND' });
define_tour('short_deadline', deadline => '1 hour', hotel => { timeout => '2 hours' });
define_tour('misnamed', hotel => { action => 'BOOK', retry => { attempts => 1 } });

# T5 begins without the worker: a RESERVE is claimed, and held up on its way.
book('tour', 'T5');
my $held_up = tour(q{SELECT to_jsonb(claimed) FROM saga_claim('{flight}') AS claimed});
tour(q{SELECT saga_advance('T5', 'flight', 'unknown', attempt => 1), saga_cancel('T5')});

# The payment is made by a role with few rights, whose commits would not wait for the disk.
$node->safe_psql('payment', <<'SQL');
CREATE ROLE cashier LOGIN;
ALTER ROLE cashier SET synchronous_commit = off;
SELECT saga_grant('cashier', 'app');
GRANT SELECT, INSERT, UPDATE ON cards, reservations, faults TO cashier;
ALTER TABLE reservations ADD made_under text DEFAULT current_user || ' ' || current_setting('synchronous_commit');
SQL
my $worker = start_worker($node, slurp_file('examples/tour/postgres.conf') =~ s/dbname=payment\K/ user=cashier/r);

ends_as('T5', 'CANCELLED cancelled', '0/0 0/0 0/0', 'T5, CANCEL comes first');
is(history('T5', 'flight.undo'), 'absent', 'T5: there was nothing to undo');
is($node->safe_psql('flight', "SELECT run, outcome FROM saga_effect_begin(${\ literal($held_up)})"),
    'f|rejected', 'T5: the late RESERVE is refused');

# These wait for clocks, so they run beside the others, each locking a hotel of its own.
for my $id (qw(T4 T6 looked-up)) {
    $node->safe_psql('hotel', "INSERT INTO hotels VALUES ('$id', 5, 5)");
    inject('hotel', $id, 'commit hangs');
}
book('short_deadline', 'T4',        hotel => 'T4');
book('short_lease',    'T6',        hotel => 'T6');
book('looked_up',      'looked-up', hotel => 'looked-up');

my $odd_id = "T1 예약 'a' \"b\"\n\$1";
book('tour', $odd_id, traveller => "O'Neill\n김");
ends_as($odd_id, 'COMPLETED', '1/1 1/1 1/1', 'T1');
is($node->safe_psql('hotel', "SELECT traveller FROM reservations WHERE booking_id = ${\ literal($odd_id)}"),
    "O'Neill\n김", 'T1: text arrives as it was');
is( tour("SELECT data FROM saga_data WHERE saga_id = ${\ literal($odd_id)} AND command = 'payment'
          AND data ? 'approval'"),
    '{"approval": 1}', "T1: the function's value is the step's result");

poll('the commit of T6 to hang', sub { fault_count('hotel', 'T6') });
await_history('T6', 'hotel', qr/unknown|lease_expired/);
end_faults('hotel', 'T6');
ends_as('T6', 'COMPLETED', '1/1 1/1 1/1', 'T6, RESERVE is delivered again after a commit without an answer');
cmp_ok(tour(q{SELECT executions FROM saga_steps WHERE saga_id = 'T6' AND step = 'hotel'}),
    '>=', 2, 'T6: it was delivered twice');

book('tour', 'T2', %decline);
ends_as('T2', 'CANCELLED payment_rejected', '0/1 0/1 0/0', 'T2');
cmp_ok(cancelled_at('hotel', 'T2'), '<', cancelled_at('flight', 'T2'), 'T2: the hotel is cancelled first');
is(history('T2', 'payment.undo'), q{}, 'T2: the payment is not');

inject('hotel', 'T3', 'cancel fails');
book('three_cancels', 'T3', %decline);
ends_as('T3', 'NEEDS_REVIEW payment_rejected', '0/1 1/1 0/0', 'T3, CANCEL keeps failing');
is(fault_count('hotel', 'T3'), 3, 'T3: it was sent up to the limit');
is(tour(q{SELECT command, kind FROM saga_cases WHERE saga_id = 'T3'}), 'hotel.undo|undo_failed', 'T3: a case');
end_faults('hotel', 'T3');
tour(q{SELECT saga_resolve('T3', 'hotel.undo', 'retry', 'the hotel is back')});
ends_as('T3', 'CANCELLED payment_rejected', '0/1 0/1 0/0', 'T3, retried');

inject('flight', 'T7', 'reserve hangs');
book('tour', 'T7');
is(tour(q{SELECT disposition, state FROM saga_advance('T7', 'hotel', 'succeeded')}),
    'unexpected|ACCEPTED', 'T7: a reply for a step that was never issued moves nothing');
book('tour', 'beside-T7', flight => 'ICN-CDG');
ends_as('beside-T7', 'CANCELLED flight_rejected', '0/0 0/0 0/0', 'a call that hangs blocks no other');
is(reservations('T7'), '0/0 0/0 0/0', 'T7: nothing is reserved');
end_faults('flight', 'T7');
ends_as('T7', 'COMPLETED', '1/1 1/1 1/1', 'T7, once the real replies come');

await_history('looked-up', 'hotel', qr/unknown|lease_expired/);
end_faults('hotel', 'looked-up');
ends_as('looked-up', 'COMPLETED', '1/1 1/1 1/1', 'a lookup finds the commit');
is(tour(q{SELECT executions, lookups > 0 FROM saga_steps WHERE saga_id = 'looked-up' AND step = 'hotel'}),
    '1|t', 'with no second execution');

poll('the commit of T4 to hang', sub { fault_count('hotel', 'T4') });
skip_minutes(61);
eventually_is($node, q{SELECT status FROM saga_instances WHERE saga_id = 'T4'},
    'COMPENSATING', 'T4: the deadline passes without an answer', 'tour');
is(reservations('T4'), '1/1 0/0 0/0', 'T4: the flight waits for the hotel to be cancelled');
end_faults('hotel', 'T4');
ends_as('T4', 'CANCELLED deadline', '0/1 0/1 0/0', 'T4');
cmp_ok(cancelled_at('hotel', 'T4'), '<', cancelled_at('flight', 'T4'), 'T4: the hotel is cancelled first');

for my $case (
    [ 'reserve fails',     'retry succeeded' ],
    [ 'reserve is killed', 'retry succeeded' ],
    [ 'reserve deadlocks', 'succeeded' ],
    [ 'commit fails',      'retry succeeded' ],
    [ 'commit is killed',  'unknown succeeded' ])
{
    my ($fault, $events) = @{$case};
    inject('hotel', $fault, $fault, 1);
    book('tour', $fault);
    ends_as($fault, 'COMPLETED', '1/1 1/1 1/1', $fault);
    is(history($fault, 'hotel'), $events, "$fault: $events");
}

inject('hotel', 'refused-late', 'reserve is refused');
book('tour', 'refused-late');
ends_as('refused-late', 'CANCELLED hotel_rejected', '0/1 0/0 0/0', 'saga_reject takes back what was written');

book('misnamed', 'misnamed');
ends_as('misnamed', 'NEEDS_REVIEW hotel_failed', '1/1 0/0 0/0', 'an action without a function opens a case, and undoes nothing');
like($worker->output, qr/names no function for this action/, 'is explained in the log');

define_tour('one_attempt', hotel => { retry => { attempts => 1 } });
tour(q{ALTER DATABASE hotel ALLOW_CONNECTIONS false;
       SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'hotel'});
book('one_attempt', "outage-$_") for 1 .. 3;
$worker->wait_for_output(qr/provider seems down[^\n]*"hotel"/);
tour('ALTER DATABASE hotel ALLOW_CONNECTIONS true');
ends_as("outage-$_", 'COMPLETED', '1/1 1/1 1/1', "an outage costs no attempt ($_)") for 1 .. 3;

is($node->safe_psql('payment', 'SELECT DISTINCT made_under FROM reservations'),
    'cashier on', "a function runs as the connection's role, and its commit is flushed");
inventory_is_whole();
is($worker->stop, 0, 'the worker ends cleanly');

command_fails_like(
    [ 'saga-worker', '--check', '-c', temp_file(<<'INI') ],
[queue a]
connector = postgres
conninfo = dbname=a
[queue b]
connector = postgres
conninfo = nonsense=1
function.RESERVE = reserve(); DROP TABLE rooms
INI
    qr/:1: \[queue a\] needs "function".*:6: conninfo is not.*:7: function.RESERVE must be/s,
    '--check names each mistake and its line');

done_testing();
