# The tour over Kafka with Spring services that echo nothing: T1 to T7, what an echo changes, and beside
# them the native participant of examples/recipes/kafka_participant.sql.
use strict;
use warnings;

use JSON::PP;
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Kafka;
use Saga::Test::Tour qw(:all);
use Test::More;

my @participants = qw(flight hotel payment);
my $kafka        = Saga::Test::Kafka->start((map {"tour.$_.commands"} @participants, 'native'),
    qw(tour.replies tour.dead-letters hotel.replies));
my $node = start_tour();

my $configuration = slurp_file('examples/tour/kafka.conf') . <<'INI';
[queue native]
connector = kafka
cluster = native
topic = tour.native.commands
[kafka native]
brokers = env:KAFKA_BROKERS
group = native
reply_topics = hotel.replies
dead_letter_topic = tour.dead-letters
INI
$configuration =~ s/^\[kafka.*\]\n\K/$kafka->quick_settings/gme;

my $worker = start_worker($node, $configuration, KAFKA_BROKERS => $kafka->brokers);
my $relay  = start_worker($node, "[kafka]\nbrokers = ${\ $kafka->brokers}\nrelay_topics = hotel.replies\n",
    PGDATABASE => 'hotel');
my $sweeper = start_sweeper();
my %decline = (card => 'student');

my $native_listener = slurp_file('examples/recipes/kafka_participant.sql');

# The example's listener, made to lose a RESERVE, or to echo, for some bookings.
my $listener = $native_listener . slurp_file('examples/tour/listener.sql') . <<'SQL';
ALTER FUNCTION handle_message RENAME TO unchanged_listener;
CREATE FUNCTION handle_message(message jsonb, headers jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT CASE WHEN message ->> 'action' = 'RESERVE' AND
                     fault_applies(coalesce(message ->> 'bookingId', message ->> 'saga_id'), 'reserve is lost')
                THEN NULL
                WHEN message ? 'saga_id'
                THEN (SELECT NULL::jsonb FROM handle_command(message))
                WHEN message ->> 'bookingId' LIKE '%echo'
                THEN unchanged_listener(message, headers) ||
                     jsonb_build_object('sagaAttempt', message -> 'sagaAttempt', 'sagaKey', message -> 'sagaKey')
                ELSE unchanged_listener(message, headers) END
$$;
SQL
for my $name (@participants) {
    $node->safe_psql($name, $listener);
    $kafka->start_participant("tour.$name.commands", 'tour.replies', $node->connstr($name));
}
$kafka->start_participant('tour.native.commands', 'unused', $node->connstr('hotel'));

sub tour { my ($query) = @_; return $node->safe_psql('tour', $query) }

sub actions {
    my ($participant, $id) = @_;
    return join ' ', map { decode_json($_->{payload} =~ tr/\x00-\x7f//cdr)->{action} }
        $kafka->records("tour.$participant.commands", $id);
}

# Publishes the booking's RESERVE to the hotel once more, as a redelivery or a slow producer would.
sub deliver_reserve {
    my ($id)     = @_;
    my $topic    = $id =~ /native/ ? 'tour.native.commands' : 'tour.hotel.commands';
    my ($record) = $kafka->records($topic, $id);
    $kafka->produce($topic, $id, $record->{payload}, %{ $record->{headers} });
    return;
}

sub cases {
    my ($id) = @_;
    return tour("SELECT string_agg(kind, ' ' ORDER BY kind) FROM saga_cases WHERE saga_id = '$id'");
}

my %few_cancels = (undo_retry => { attempts => 3, delay => '50 ms' });
define_tour('tour');
define_tour('few_cancels',     hotel    => \%few_cancels);
define_tour('short_deadline',  deadline => '1 hour', hotel => \%few_cancels);
define_tour('native',          hotel    => { queue => 'native' });
define_tour('native_deadline', deadline => '1 hour', hotel => { queue => 'native', timeout => '2 hours' });

book('tour', 'BK-1002');
book('tour', 'BK-1003');
ends_as('BK-1002', 'COMPLETED', '1/1 1/1 1/1', 'T1');

my ($command) = $kafka->records('tour.hotel.commands', 'BK-1002');
my $key = $command->{headers}{saga_idempotency_key};
is_deeply(
    [ JSON::PP->new->decode($command->{payload}), $command->{headers} ],
    [   {   bookingId => 'BK-1002', step => 'HOTEL', action => 'RESERVE', hotel => 'Shinjuku',
            traveller => '김민준', sagaAttempt => 1, sagaKey => $key
        },
        {   __TypeId__   => 'com.example.tour.SagaCommand', 'content-type' => 'application/json',
            saga_attempt => 1, saga_idempotency_key => $key, saga_may_retry => 'false'
        }
    ],
    'a command is what Spring expects');
is_deeply([ map { ($kafka->await_records(1, 'tour.hotel.commands', $_))[0]{partition} } qw(BK-1002 BK-1003) ],
    [ 0, 2 ], "keys go to the partitions that Java's client chooses");

book('tour', 'T2', %decline);
ends_as('T2', 'CANCELLED payment_rejected', '0/1 0/1 0/0', 'T2');
cmp_ok(cancelled_at('hotel', 'T2'), '<', cancelled_at('flight', 'T2'), 'T2: the hotel is cancelled first');
is(actions('payment', 'T2'), 'RESERVE', 'T2: the payment is not');
is(tour(q{SELECT data ->> 'reason' FROM saga_data WHERE saga_id = 'T2' AND data ? 'reason'}),
    'the card was declined', 'T2: the reason is kept');

deliver_reserve('BK-1002');
$kafka->await_records(4, 'tour.replies', 'BK-1002');
ends_as('BK-1002', 'COMPLETED', '1/1 1/1 1/1', 'T6, RESERVE is delivered twice');

inject('flight', 'T7', 'reserve is lost');
book('tour', 'T7');
$kafka->produce('tour.replies', 'T7',
    { bookingId => 'T7', step => 'HOTEL', action => 'RESERVE', success => JSON::PP::true });
poll('the stray reply', sub { cases('T7') eq 'unexpected_success' });
ends_as('T7', 'RUNNING', '0/0 0/0 0/0', 'T7, a reply for a step that was never issued');
is(actions('payment', 'T7'), q{}, 'T7: no later step is sent');

sub gave_up_cancelling {
    my ($id) = @_;
    ends_as($id, 'NEEDS_REVIEW payment_rejected', '0/1 1/1 0/0', "$id, CANCEL keeps failing");
    is(fault_count('hotel', $id), 3, "$id: it was sent up to the limit");
    is(cases($id), 'undo_failed', "$id: a case");
    my ($letter) = $kafka->await_records(1, 'tour.dead-letters', $id);
    return is(JSON::PP->new->decode($letter->{payload})->{command}, 'hotel.undo', "$id: a dead letter");
}

# Lets the lease run out, once the hotel has had that many CANCELs.
sub end_lease_of_cancel {
    my ($id, $cancels) = @_;
    poll("CANCEL $cancels of $id", sub { fault_count('hotel', $id) >= $cancels });
    return skip_minutes(6);
}

inject('hotel', $_, 'cancel fails') for qw(T3 T3-echo);
book('few_cancels', 'T3-echo', %decline);
gave_up_cancelling('T3-echo');
is(history('T3-echo', 'hotel.undo'), 'unknown unknown unknown', 'T3-echo: no lease had to run out');

inject('hotel', 'T3-once', 'cancel fails', 1);
book('few_cancels', 'T3-once', %decline);
end_lease_of_cancel('T3-once', 1);
ends_as('T3-once', 'CANCELLED payment_rejected', '0/1 0/1 0/0', 'T3, a CANCEL fails once');
like(actions('hotel', 'T3-once'), qr/RESERVE CANCEL CANCEL/, 'T3: it was sent again');

book('few_cancels', 'T3', %decline);
end_lease_of_cancel('T3', $_) for 1 .. 3;
gave_up_cancelling('T3');
end_faults('hotel', 'T3');
tour(q{SELECT saga_resolve('T3', 'hotel.undo', 'retry', 'the hotel is back')});
ends_as('T3', 'CANCELLED payment_rejected', '0/1 0/1 0/0', 'T3, retried');

my @unanswered = qw(T4 T5 T5-echo T5-native);
inject('hotel', $_, 'reserve is lost') for @unanswered;
book(/native/ ? 'native_deadline' : 'short_deadline', $_) for @unanswered;
for my $id (@unanswered) {
    poll("the RESERVE of $id", sub { fault_count('hotel', $id) });
}
skip_minutes(61);

ends_as('T4', 'CANCELLED deadline', '0/1 0/0 0/0', 'T4, the hotel never answers RESERVE');
like(actions('hotel', 'T4'), qr/^(RESERVE )+CANCEL/, 'T4: the hotel is cancelled too');
is( tour(q{SELECT string_agg(command, ' ' ORDER BY version) FROM saga_history
           WHERE saga_id = 'T4' AND command LIKE '%.undo' AND event = 'succeeded'}),
    'hotel.undo flight.undo', 'T4: and then the flight');

for my $id (qw(T5 T5-echo T5-native)) {
    ends_as($id, 'CANCELLED deadline', '0/1 0/0 0/0', "$id, CANCEL comes first");
    end_faults('hotel', $id);
    deliver_reserve($id);
}

poll('the late success', sub { cases('T5-echo') eq 'late_effect' });
ends_as('T5-echo', 'CANCELLED deadline', '0/1 0/1 0/0', 'T5-echo, a late RESERVE brings another CANCEL');

# Without an echo no reply can be told from one to the first CANCEL, so a person has the last word.
for my $cancels (2 .. 4) {
    poll("CANCEL $cancels of T5", sub { (() = actions('hotel', 'T5') =~ /CANCEL/g) >= $cancels && reservations('T5') eq '0/1 0/1 0/0' });
    skip_minutes(6);
}
ends_as('T5', 'NEEDS_REVIEW deadline', '0/1 0/1 0/0', 'T5, a late RESERVE brings another CANCEL');
tour(q{SELECT saga_resolve('T5', 'hotel.undo', 'succeeded', 'the hotel shows no room')});
ends_as('T5', 'CANCELLED deadline', '0/1 0/1 0/0', 'T5, vouched for');

poll('the refusal', sub { grep { $_->{payload} =~ /"rejected"/ } $kafka->records('hotel.replies', 'T5-native') });
ends_as('T5-native', 'CANCELLED deadline', '0/1 0/0 0/0', 'T5-native, the late RESERVE is refused');
book('native', 'T6-native');
book('native', 'full-native', hotel => 'Ginza');
ends_as('full-native', 'CANCELLED hotel_rejected', '0/1 0/0 0/0', 'a native participant refuses');
ends_as('T6-native', 'COMPLETED', '1/1 1/1 1/1', 'a native participant reserves');
deliver_reserve('T6-native');
$kafka->await_records(2, 'hotel.replies', 'T6-native');
is(reservations('T6-native'), '1/1 1/1 1/1', 'T6-native, RESERVE is delivered twice');

inventory_is_whole();
is($relay->stop, 0, 'the relay ends cleanly');
is($worker->stop, 0, 'the worker ends cleanly');

done_testing();
