# pg_cron's job comes back with a dump, and runs before the restore has brought the attachment's triggers.
use strict;
use warnings;

use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_shop(cron => 1);

sub sql {
    my ($query) = @_;
    return $node->safe_psql('postgres', $query);
}

# A job for @reboot spares the wait for pg_cron's next minute.
sql(<<~'SQL');
    SET saga.time_shift = '-3 hours';
    CREATE TABLE orders (id bigint PRIMARY KEY, items jsonb, status text);
    SELECT saga_restock('A', 50), saga_attach('orders', 'order', 'id', 'status', start_on_insert => true);
    INSERT INTO orders SELECT n, basket('A') -> 'items' FROM generate_series(1, 50) n;
    BEGIN;
    SELECT saga_schedule();
    UPDATE cron.job SET schedule = '@reboot', command = replace(command, '1 minute', '0');
    COMMIT;
    SQL
my $dump = temp_file(q{});
$node->command_ok([ qw(pg_dump postgres --format=custom --file), $dump ], 'a dump with the job');
$node->stop;

$node = start_node('target', cron => 1, extension => 0);
$node->command_ok([ qw(pg_restore --dbname=postgres --section=pre-data --section=data), $dump ], 'its rows are restored');
sql('UPDATE cron.job SET nodeport = ' . $node->port . ', nodename = ' . literal($node->host));
$node->restart;
eventually_is($node, q{SELECT bool_or(status = 'succeeded') FROM cron.job_run_details WHERE command ~ 'CALL'},
    't', 'the job sweeps');
is(sql('SELECT DISTINCT state FROM saga_instances'), 'INVENTORY_HELD', 'and moves nothing');

# Webhooks do not wait for the restore either.
sql(<<~'SQL');
    SELECT saga_advance(n::text, 'payment', 'succeeded') FROM generate_series(1, 20) n;
    SELECT saga_advance(n::text, 'shipping', 'succeeded') FROM generate_series(1, 5) n;
    SQL
$node->command_ok([ qw(pg_restore --dbname=postgres --section=post-data), $dump ], 'the triggers are restored');

my $stale = 'SELECT count(*) FROM orders o JOIN saga_instances s ON saga_id = id::text WHERE o.status <> s.state';
is(sql($stale), 20, 'the rows of the sagas that were reported on are stale');
sql(q{ALTER TABLE orders ADD CHECK (id <> 1 OR status <> 'COMPLETED')});
my (undef, $activated, $warnings) = $node->psql('postgres', q{SELECT saga_activate('reconciled')});
is($activated, 't', 'a row that refuses its state does not stop the activation');
like($warnings, qr/WARNING: +the row of saga "1" refused its state/, 'which names it');
is(sql($stale), 1, 'the others are brought up to date');
is(sql('SELECT saga_sweep(); SELECT status, count(*) FROM orders WHERE id > 1 GROUP BY 1 ORDER BY 1'),
    "0\nCOMPLETED|4\nPAYMENT_UNKNOWN|30\nSHIPPING_UNKNOWN|15", 'and no order has run out of time');

done_testing();
