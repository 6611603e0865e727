# A sender does not repeat an event that was acknowledged, and a worker acts on what it has claimed. No crash may lose either.
use strict;
use warnings;

use Saga::Test qw(:all sql);
use Test::More;

my $node = start_node('main', conf => "synchronous_commit = off\nwal_writer_delay = 10s\nautovacuum = off\nrestart_after_crash = on");
my %reports = (
    single   => q{saga_advance('single', 'deposit', 'succeeded', event_id => 'e1')},
    batch    => q{saga_advance_many('[{"saga_id": "batch", "command": "deposit", "outcome": "succeeded", "event_id": "e1"}]')},
    exchange => q{saga_exchange(NULL, NULL, NULL, '{exchange}', '{deposit}', '{succeeded}', event_ids => '{e1}')},
);

sub crash_after {
    my ($call) = @_;
    sql('CHECKPOINT');

    # Nothing but the commit itself can write the WAL now.
    my $writer = poll('the WAL writer to rest, holding no lock', sub {
        sql(q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'WalWriterMain'}) });
    kill 'STOP', $writer;
    sql("SELECT * FROM $call");
    kill 'KILL', $writer;
    poll('the restart', sub {
        my (undef, $pid) = $node->psql('postgres', q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'});
        $pid && $pid != $writer;
    });
    return;
}

sql(q{SELECT saga_define('w', '{"steps": [{"name": "deposit", "wait": "3 hours"}]}')});
for my $id (sort keys %reports) {
    sql("SELECT saga_start('w', '$id')");
    crash_after($reports{$id});
    is(sql("SELECT status FROM saga_instances WHERE saga_id = '$id'"), 'COMPLETED', "the report survives: $id");
}

sql(q{SELECT saga_define('two', '{"steps": [{"name": "a", "queue": "q", "undo": "u"}, {"name": "b", "queue": "q", "pivot": true}]}');
      SELECT saga_start('two', 'claimed')});
crash_after(q{saga_exchange('{q}', '{1}')});
is(sql('SELECT command, attempt FROM saga_outbox'), 'a|1', 'so does a claim by an exchange');
crash_after(q{saga_exchange('{q}', '{1}', 'w', '{claimed}', '{a}', '{succeeded}', attempts => '{1}')});
is(sql('SELECT command, attempt FROM saga_outbox'), 'b|1', 'and a command that was leased as it was made');

done_testing();
