# What a child costs in a small family and in a large one.
package Bench::Families;

use strict;
use warnings;

use Bench::Tools qw(:all);

my $children = 2000;

# Each child takes stock, makes one call, and stands by. Returns the milliseconds of a start, and the microseconds of a child.
sub time_families {
    my ($size) = @_;
    my $database = fresh_database('saga_ext');
    sql($database, slurp('bench/families.sql'));
    my ($start, $whole) = split /[|]/, sql($database, "CALL time_families_ms(${\ ($children / $size)}, $size, NULL, NULL)");
    return ($start, 1000 * $whole / $children);
}

sub families {
    my ($rounds) = @_;
    my %m = in_turn($rounds, sub {
        my (undef,  $small) = time_families(10);
        my ($start, $large) = time_families(1000);
        return (small => $small, large => $large, ratio => $large / $small, start => $start);
    });
    return (
        [ 'A child, of 1,000 against 10', sprintf('%.0f microseconds; %.0f', @m{qw(large small)}), sprintf('%.2f times', $m{ratio}), 'at most 2', $m{ratio} <= 2 ],
        [ 'Starting 1,000 children', 'each with a hold and a command', sprintf('%.0f ms', $m{start}), 'under 1,000', $m{start} < 1000 ]);
}

1;
