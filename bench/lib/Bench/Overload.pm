# Orders at twice the rate that a provider can take, through saga-worker. Rows are as in Bench::Database.
package Bench::Overload;

use strict;
use warnings;

use Bench::Tools qw(:all);
use Bench::Worker;
use JSON::PP;
use List::Util qw(min);

# The README's order, with its minutes scaled to seconds.
my ($call_ms, $concurrency, $warm_up_seconds, $seconds) = (400, 8, 10, 35);
my $calls_a_second = $concurrency * 1000 / $call_ms;

sub definition {
    my ($charges) = @_;
    return {
        deadline => '15 seconds',
        steps    => [
            { name => 'inventory', hold => '$.input.items', ttl => '5 seconds' },
            (map { { name => "payment$_", queue => 'payment', undo => 'refund', lookup => 'find' } } 1 .. $charges),
            { name => 'allocation', confirm => 'inventory' },
            { name => 'shipping', queue => 'shipping', lookup => 'find', pivot => JSON::PP::true } ] };
}

# Returns the provider's ledger.
sub trade {
    my ($database, $url, $charges, $orders_a_second) = @_;
    define($database, 'order', definition($charges));
    sql($database, q{SELECT saga_restock('A', 1000000)}, "CALL place_orders($orders_a_second, $seconds)");
    Bench::Worker::await('the orders', sub { !sql($database, 'SELECT count(*) FROM saga_instances WHERE NOT finished') });
    return @{ decode_json(capture('curl', '-s', "$url/ledger")) };
}

sub measure {
    my ($title, $slow, $charges) = @_;
    my $capacity = $calls_a_second / ($slow eq 'payment' ? $charges : 1);
    my @ledger   = Bench::Worker::with_worker(
        { payment => 32, shipping => 32, $slow => $concurrency },
        encode_json([ { service => $slow, fault => 'delay', ms => $call_ms, times => 0 } ]),
        sub { trade($_[0], $_[2], $charges, 2 * $capacity) });

    my $began     = min(map { $_->{at_ms} } @ledger);
    my @shipped   = map { ($_->{at_ms} - $began) / 1000 } grep { $_->{service} eq 'shipping' && $_->{change} == 1 } @ledger;
    my $completed = grep({ $_ > $warm_up_seconds && $_ <= $seconds } @shipped) / ($seconds - $warm_up_seconds) / $capacity;
    my $charged   = grep { $_->{service} eq 'payment' && $_->{change} == 1 } @ledger;
    my $refunded  = grep { $_->{service} eq 'payment' && $_->{change} == -1 } @ledger;
    return [ "Twice capacity, $title", "$refunded of $charged charges refunded", sprintf('%.0f%% of capacity completes', 100 * $completed),
        'at least 80%, and under 1% refunded', $completed >= 0.8 && $refunded < $charged / 100 ];
}

sub overload {
    return (measure('one payment', 'payment', 1), measure('three payments', 'payment', 3), measure('a slow carrier', 'shipping', 1));
}

1;
