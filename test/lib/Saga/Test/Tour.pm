# examples/tour on a test server, with faults for one booking in one participant's database.
package Saga::Test::Tour;

use strict;
use warnings;

use Exporter qw(import);
use JSON::PP;
use PostgreSQL::Test::Utils;
use Saga::Test         qw(:all);
use Saga::Test::Worker qw(shift_time);
use Test::More;

our @EXPORT_OK = qw(
    start_tour start_sweeper define_tour book inject end_faults fault_count skip_minutes
    ends_as history reservations cancelled_at inventory_is_whole
);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Sequences count through rollbacks, so each fault has one.
my $faults = <<'SQL';
CREATE TABLE faults (booking_id text, kind text, times int, counter regclass);

CREATE FUNCTION fault_applies(booking text, wanted text) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM faults WHERE booking_id = booking AND kind = wanted
                   AND CASE WHEN booking_id = booking AND kind = wanted THEN nextval(counter) <= times END)
$$;

CREATE FUNCTION apply_faults() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    moment text := CASE WHEN TG_OP = 'UPDATE' THEN 'cancel' ELSE TG_NAME END;
BEGIN
    IF fault_applies(NEW.booking_id, moment || ' fails') THEN
        RAISE 'the system is busy';
    ELSIF fault_applies(NEW.booking_id, moment || ' is refused') THEN
        PERFORM saga_reject('not allowed');
    ELSIF fault_applies(NEW.booking_id, moment || ' deadlocks') THEN
        RAISE deadlock_detected;
    ELSIF fault_applies(NEW.booking_id, moment || ' is killed') THEN
        PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);
    END IF;
    WHILE fault_applies(NEW.booking_id, moment || ' hangs') LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER reserve AFTER INSERT OR UPDATE ON reservations FOR EACH ROW EXECUTE FUNCTION apply_faults();
CREATE CONSTRAINT TRIGGER commit AFTER INSERT ON reservations INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION apply_faults();
SQL

my @participants = qw(flight hotel payment);
my $node;
my $faults_made     = 0;
my $minutes_skipped = 0;

# Returns the server, which has the databases tour, flight, hotel and payment.
sub start_tour {
    $node = start_node('tour', extension => 0, conf => "max_connections = 100\nlog_connections = off");
    $node->safe_psql('postgres', "\\cd examples/tour\n\\i setup.sql");
    $node->safe_psql($_, $faults) for @participants;
    return $node;
}

# Sweeps more often than pg_cron would, for as long as the test runs.
sub start_sweeper {
    my $script = temp_file("SELECT WHERE saga_sweep() < 0 \\watch 0.1\n");
    return start_program([ 'psql', '-XqAt', '-f', $script ], node_env($node, 'tour'));
}

# Defines the tour anew with short delays.  Options: deadline, and a step's name => keys to change in it.
sub define_tour {
    my ($name, %changes) = @_;
    my $definition = decode_json(slurp_file('examples/tour/tour.json'));
    my $quick      = { attempts => 50, delay => '50 ms', max_delay => '200 ms' };
    $definition->{deadline} = $changes{deadline} // '30 days';
    for my $step (@{ $definition->{steps} }) {
        %{$step} = (%{$step}, timeout => '5 minutes', retry => $quick, undo_retry => $quick,
            %{ $changes{ $step->{name} } // {} });
    }
    $node->safe_psql('tour', "SELECT saga_define('$name', ${\ literal($definition)})");
    return;
}

# Moves the server's clock on.  Tests end leases and deadlines this way, once what must come first has happened.
sub skip_minutes {
    my ($minutes) = @_;
    $minutes_skipped += $minutes;
    return shift_time($node, "$minutes_skipped minutes");
}

sub book {
    my ($definition, $id, %changes) = @_;
    my %input = (traveller => '김민준', flight => 'ICN-NRT', hotel => 'Shinjuku', card => 'gold',
        amount => 890_000, %changes);
    $node->safe_psql('tour', "SELECT saga_start('$definition', ${\ literal($id)}, ${\ literal(\%input)})");
    return;
}

# $kind is a moment (reserve, commit, cancel) and what happens then, as in apply_faults().  By default, for good.
sub inject {
    my ($participant, $id, $kind, $times) = @_;
    my $counter = 'fault_' . ++$faults_made;
    $times //= 1_000_000;
    $node->safe_psql($participant,
        "CREATE SEQUENCE $counter; INSERT INTO faults VALUES ('$id', '$kind', $times, '$counter')");
    return;
}

sub end_faults {
    my ($participant, $id) = @_;
    $node->safe_psql($participant, "UPDATE faults SET times = 0 WHERE booking_id = '$id'");
    return;
}

# How often the booking has come to its fault, whether or not that still applied.
sub fault_count {
    my ($participant, $id) = @_;
    return $node->safe_psql($participant,
        "SELECT coalesce(sum(pg_sequence_last_value(counter)), 0) FROM faults WHERE booking_id = '$id'");
}

# "standing/made" for the flight, the hotel and the payment, from the participants' own tables.
sub reservations {
    my ($id) = @_;
    my $query = "SELECT count(*) - count(cancelled_at) || '/' || count(*) FROM reservations
                 WHERE booking_id = ${\ literal($id)}";
    return join ' ', map { $node->safe_psql($_, $query) } @participants;
}

# Asserts that the saga comes to a status (and reason), and then what the participants hold.
sub ends_as {
    my ($id, $status, $reservations, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    eventually_is($node, "SELECT concat_ws(' ', status, reason) FROM saga_instances WHERE saga_id = ${\ literal($id)}",
        $status, "$name: $status", 'tour')
        or diag $node->safe_psql('tour', "SELECT * FROM saga_history WHERE saga_id = ${\ literal($id)}");
    return is(reservations($id), $reservations, "$name: the participants hold $reservations");
}

# The events of one command, in order.
sub history {
    my ($id, $command) = @_;
    return $node->safe_psql('tour', "SELECT string_agg(event, ' ' ORDER BY version) FROM saga_history
                                     WHERE saga_id = '$id' AND command = '$command'");
}

sub cancelled_at {
    my ($participant, $id) = @_;
    return $node->safe_psql($participant,
        "SELECT extract(epoch FROM max(cancelled_at)) FROM reservations WHERE booking_id = '$id'");
}

sub inventory_is_whole {
    my $standing = 'FROM reservations WHERE cancelled_at IS NULL';
    my %checks   = (
        flight  => "SELECT sum(seats - free_seats) - (SELECT count(*) $standing) FROM flights",
        hotel   => "SELECT sum(rooms - free_rooms) - (SELECT count(*) $standing) FROM hotels",
        payment => "SELECT sum(credit_limit - available) - (SELECT sum(amount) $standing) FROM cards",
    );
    is($node->safe_psql($_, $checks{$_}), 0, "$_ has given out only what its reservations hold") for @participants;
    return;
}

1;
