# For the chaos run: places the orders of test/chaos/payments.sql, and refunds or charges some at the provider.
package Saga::Test::Meddler;

use strict;
use warnings;

use Saga::Test qw(literal temp_file);

my $ORDERS_A_ROUND = 8;

# $ask runs a query that is safe to repeat.
sub new {
    my ($class, $sandbox, $ask) = @_;
    $sandbox->control(POST => '/webhooks', { provider => $_, lose => \1 }) for qw(stripe toss);
    return bless { sandbox => $sandbox, ask => $ask, orders => 0, due => {} }, $class;
}

sub queues {
    my ($self) = @_;
    my %keys = (stripe => 'sk_test_chaos', toss => 'test_sk_chaos');
    return map { <<~"TEXT" } sort keys %keys;
        [queue $_]
        connector = $_
        url = ${\ $self->{sandbox}->url}/$_
        api_key = file:${\ temp_file($keys{$_})}
        reconcile_every = 2s
        reconcile_rate = 1000
        TEXT
}

# Of each provider's eight orders, two are refunded in the dashboard and one is cancelled. One of Toss's is charged late.
sub place_orders {
    my ($self) = @_;
    my @starts;
    for my $place (1 .. $ORDERS_A_ROUND) {
        my $number = sprintf '%06d', ++$self->{orders};
        my $key = $self->{sandbox}->control(POST => '/toss/checkout', { orderId => "toss-$number", amount => 45_000 })->{paymentKey};
        my $fate = (undef, 'refund', 'partial refund', 'cancel')[$place];

        push @starts, "saga_start('stripe', 'stripe-$number')", "saga_start('toss', 'toss-$number', ${\ literal({ payment_key => $key })})";
        $self->{due}{"$_-$number"} = $fate for $fate ? qw(stripe toss) : ();
        next if $place < $ORDERS_A_ROUND;
        $self->{sandbox}->fault(saga_id => "toss-$number", action => 'confirm', fault => 'drop_request', times => 0);
        $self->{due}{"toss-$number"} = 'late charge';
    }
    return $self->{ask}->(join q{}, map {"SELECT FROM $_;"} @starts);
}

# Returns whether it is done with this order.
sub meddle_with {
    my ($self, $saga_id, $status, $payment, $executions) = @_;
    my $what       = $self->{due}{$saga_id};
    my ($provider) = split /-/, $saga_id;

    if ($what eq 'cancel' || $what eq 'late charge' && $status eq 'RUNNING') {
        $self->{ask}->("SELECT saga_cancel('$saga_id')") if $executions > 0;
        return $what eq 'cancel' && $status ne 'RUNNING';
    }
    return 0 if $status eq 'COMPENSATING' || $status eq 'RUNNING' && $payment ne 'succeeded';

    # Only a confirmation that was sent can arrive late. A claim may end before its worker sends any.
    return 1 if $what eq 'late charge' && !$self->{sandbox}->requests($saga_id, action => 'confirm', mode => 'execute');

    # The sandbox refuses if there is nothing to act on: the card was declined, or is not captured yet.
    my %plant = (provider => $provider, saga_id => $saga_id, $what eq 'partial refund' ? (amount => 1000) : ());
    my $done  = $self->{sandbox}->request(POST => $what eq 'late charge' ? '/plant/charge' : '/plant/refund', \%plant)->{success};
    $self->{ask}->("INSERT INTO planted VALUES ('$saga_id', '$what') ON CONFLICT DO NOTHING") if $done;
    return $done || $status ne 'RUNNING';
}

# Does what has become possible, and returns how many orders are still to be meddled with.
sub meddle {
    my ($self) = @_;
    my $ids    = join q{,}, sort keys %{ $self->{due} };
    my $states = $self->{ask}->(<<~"SQL");
        SELECT saga_id, i.status, s.status, executions FROM saga_instances i JOIN saga_steps s USING (saga_id)
        WHERE saga_id = ANY ('{$ids}') AND step = 'payment' ORDER BY 1
        SQL
    for my $state (map { [ split /\|/ ] } split /\n/, $states) {
        delete $self->{due}{ $state->[0] } if $self->meddle_with(@{$state});
    }
    return scalar keys %{ $self->{due} };
}

1;
