# A sender does not repeat an event that was acknowledged, so no crash may lose it.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', conf => "synchronous_commit = off\nwal_writer_delay = 10s\nautovacuum = off\nrestart_after_crash = on");
my %reports = (
    single => q{saga_advance('single', 'deposit', 'succeeded', event_id => 'e1')},
    batch  => q{saga_advance_many('[{"saga_id": "batch", "command": "deposit", "outcome": "succeeded", "event_id": "e1"}]')},
);

$node->safe_psql('postgres', q{SELECT saga_define('w', '{"steps": [{"name": "deposit", "wait": "3 hours"}]}')});
for my $id (sort keys %reports) {
    $node->safe_psql('postgres', "SELECT saga_start('w', '$id'); CHECKPOINT");

    # Nothing but the commit itself can write the WAL now.
    my $writer = poll('the WAL writer to rest, holding no lock', sub {
        $node->safe_psql('postgres', q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'WalWriterMain'}) });
    kill 'STOP', $writer;
    $node->safe_psql('postgres', "SELECT * FROM $reports{$id}");
    kill 'KILL', $writer;
    poll('the restart', sub {
        my (undef, $pid) = $node->psql('postgres', q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'});
        $pid && $pid != $writer;
    });
    is($node->safe_psql('postgres', "SELECT status FROM saga_instances WHERE saga_id = '$id'"), 'COMPLETED', "a $id report survives");
}

done_testing();
