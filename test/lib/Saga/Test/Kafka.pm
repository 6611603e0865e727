# librdkafka's mock cluster, written to and read with kcat.
package Saga::Test::Kafka;

use strict;
use warnings;

use Carp     qw(croak);
use IPC::Run qw(run);
use JSON::PP;
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);

# The topics get three partitions each.
sub start {
    my ($class, @topics) = @_;
    my $control = PostgreSQL::Test::Utils::tempdir() . '/control';
    mkfifo($control, oct 600) or croak "could not make $control: $!";
    my $process = start_program([ 'saga-kafka-mock', 'cluster', '--control', $control, @topics ]);
    my $brokers = $process->wait_for_output(qr/^brokers: (\S+)\n/m);
    return bless { process => $process, control => $control, brokers => $brokers, orders => 0 }, $class;
}

sub brokers {
    my ($self) = @_;
    return $self->{brokers};
}

# Gives one of the orders in test/kafka/mock_cluster.c, and returns its answer.
sub order {
    my ($self, @order) = @_;
    my $earlier = $self->{orders}++;
    append_to_file($self->{control}, encode_json(\@order) . "\n");
    return $self->{process}->wait_for_output(qr/\A(?:.*?^done: \d+\n){$earlier}.*?^done: (\d+)\n/ms);
}

# Lines for a [kafka] section that suit the mock, which makes a new member wait out the session timeout.
sub quick_settings {
    return <<'INI';
property.reconnect.backoff.max.ms = 200
consumer.session.timeout.ms = 3000
consumer.heartbeat.interval.ms = 300
consumer.fetch.wait.max.ms = 50
consumer.auto.commit.interval.ms = 100
relay_interval = 50ms
INI
}

sub start_participant {
    my ($self, $topic, $reply_topic, $connstr) = @_;
    return start_program([ 'saga-kafka-mock', 'participant', $self->{brokers}, $topic, $reply_topic, $connstr ]);
}

# The value is bytes, or a reference to send as JSON.
sub produce {
    my ($self, $topic, $key, $value, %headers) = @_;
    $value = JSON::PP->new->latin1->encode($value) if ref $value;
    my @options = (qw(-X partitioner=murmur2_random), map { ('-H', "$_=$headers{$_}") } sort keys %headers);
    run([ 'kcat', '-P', '-b', $self->{brokers}, '-t', $topic, '-k', $key, @options, temp_file($value) ])
        or croak "could not produce to $topic";
    return;
}

# The topic's records, or those of one key: {partition, key, payload, headers}.  Text stays in bytes.
sub records {
    my ($self, $topic, $key) = @_;
    my $lines;
    run([ 'kcat', '-CJeq', '-X', 'fetch.wait.max.ms=10', '-b', $self->{brokers}, '-t', $topic ], '>', \$lines)
        or croak "could not read $topic";
    my @records = map { JSON::PP->new->decode($_) } split /\n/, $lines;
    $_->{headers} = { @{ $_->{headers} // [] } } for @records;
    return grep { !defined $key || ($_->{key} // q{}) eq $key } @records;
}

# The same, once there are at least $count.
sub await_records {
    my ($self, $count, $topic, $key) = @_;
    my @records;
    poll("$count records in $topic", sub { (@records = $self->records($topic, $key)) >= $count });
    return @records;
}

1;
