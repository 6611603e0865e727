# examples/tour/run, as its README has it, over either transport.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my %runs = map { $_ => start_program([ 'examples/tour/run', $_ eq 'kafka' ? '--kafka' : () ],
        node_env(start_node($_, extension => 0))) } qw(kafka postgres);

for my $transport (sort keys %runs) {
    my $run = $runs{$transport};
    is($run->finish, 0, "the tour over $transport succeeds") or diag $run->output;
    like($run->output, qr/^$_ +holds BK-1001 BK-1005$/m, "$_ holds the two that completed")
        for qw(flight hotel payment);
    like($run->output, qr/payment_rejected.*hotel_rejected.*flight_rejected/s, 'the others say why not');
}

done_testing();
