# What a participant, a consumer or a relay has told others survives a crash, under synchronous_commit = off.
use strict;
use warnings;

use Saga::Test qw(:all sql);
use Test::More;

my $node = start_node('main', conf => "synchronous_commit = off\nwal_writer_delay = 10s\nautovacuum = off\nrestart_after_crash = on");

# With the WAL writer stopped, only a commit that flushes itself reaches the disk.
sub crash_after {
    my ($statements) = @_;
    sql('CHECKPOINT');
    my $writer = poll('the WAL writer', sub {
        sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter' AND wait_event = 'WalWriterMain'}) });
    kill 'STOP', $writer;
    sql($statements);
    kill 'KILL', $writer;
    crash_node($node);
    return;
}

sub command {
    my (%fields) = @_;
    return literal({ effect_id => 'e', idempotency_key => 'k', mode => 'execute', undo => \0, %fields });
}

crash_after(q{SELECT saga_emit('t', 'k', '"lost"')});
is(sql('SELECT count(*) FROM saga.event'), 0, 'such a crash loses an ordinary commit');

crash_after(q{SELECT saga_emit('t', 'k', '"sent"'); SELECT saga_claim_events('{t}')});
is(sql(q{SELECT payload FROM saga.event WHERE isfinite(leased_until)}), '"sent"', 'but not a claimed event');

crash_after(q{SELECT saga_receive('mail', 'e1')});
is(sql(q{SELECT saga_receive('mail', 'e1')}), 'f', 'nor a received one');

crash_after('SELECT saga_effect_begin(' . command(mode => 'lookup', attempt => 2) . ')');
is(sql('SELECT result FROM saga_effect_begin(' . command(attempt => 1) . ')'), '{"reason": "superseded"}', 'nor a lookup that said "absent"');

my $third = command(attempt => 3);
crash_after("SELECT saga_effect_begin($third); SELECT saga_effect_end($third, 'succeeded')");
is(sql("SELECT outcome FROM saga_effect_begin($third)"), 'succeeded', 'nor an answer');

done_testing;
