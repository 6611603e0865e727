# Makes each check of saga_health fail for real, and then pass again.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all sql);
use Test::More;

# With no room for its launcher, pg_cron is down.
my $node = start_node('main', cron => 1, conf => "max_worker_processes = 0\nmax_prepared_transactions = 1");

sub shift_time {
    my ($shift) = @_;
    return sql("ALTER DATABASE postgres SET saga.time_shift = '$shift'");
}

sub detail {
    my ($check) = @_;
    return sql("SET ROLE analyst; SELECT detail FROM saga_health WHERE check_name = '$check' AND NOT ok");
}

sub failing {
    return sql(q{SET ROLE analyst; SELECT string_agg(check_name, ' ') FROM saga_health WHERE NOT ok});
}

sql(<<'SQL');
    CREATE ROLE analyst;
    SELECT saga_grant('analyst', 'reader'), saga_restock('SKU-A', 5), saga_define('order', '{"steps": [
        {"name": "inventory", "hold": "$.input.items", "ttl": "10 minutes"},
        {"name": "payment", "queue": "payments", "undo": "refund", "timeout": "1 hour", "stale_after": "1 hour"},
        {"name": "allocation", "confirm": "inventory"}]}');
    CREATE FUNCTION place(id text) RETURNS saga_result LANGUAGE sql
    RETURN saga_start('order', id, '{"items": [{"sku": "SKU-A", "quantity": 1}]}');
SQL
is(failing(), 'sweep cron', 'a new installation has no sweep');
like(detail('sweep'), qr/^No sweep has run\..*saga_schedule\(\)/, 'and is told how to get one');
like(detail('cron'),  qr/^No job sweeps this database/,           'as it has no job');
sql('SELECT saga_schedule(), saga_sweep()');
is(failing(), '', 'then all is well');

# pg_cron is down while a payment is under way and two holds expire.
is(sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'cron'}), '0', 'pg_cron has no launcher');
my $generation = sql(q{SELECT generation FROM saga_hold('h-1', '[{"sku": "SKU-A", "quantity": 1}]', '10 minutes')});
sql(q{SELECT place('o-1'); SELECT saga_claim('{payments}'); SELECT place('o-2')});
shift_time('15 minutes');
is(failing(), 'sweep timers overload', 'without pg_cron, saga_health says why nothing moves');
like(detail('sweep'),  qr/^The last sweep was 00:1\d:\d\d ago\..*pg_cron/, 'since when');
like(detail('timers'), qr/late: 3, the oldest by 00:0\d/,                  'and how much waits');
is(sql("SELECT saga_hold_confirm('h-1', $generation)"), 'lost', 'an expired hold cannot be confirmed');
is(sql(q{SELECT count(*) FROM saga_claim('{payments}')}), '0', 'nobody is charged for one');
is( sql(q{SELECT state, reason FROM saga_advance('o-1', 'payment', 'succeeded', attempt => 1)}),
    'COMPENSATING|payment_succeeded_but_hold_lost',
    'and a saga does not confirm one');
sql('SELECT saga_sweep()');
is(sql('TABLE saga_stock'), 'SKU-A|5|0|0|0', 'the next sweep gives the stock back');

like(detail('overload'), qr/^Queue "payments" sheds orders: 1 ran out of time/, 'an order was never charged');
shift_time('21 minutes');
sql('SELECT saga_sweep()');
is(failing(), 'queues cases', 'the lost hold is a case, and the refund waits');
like(detail('cases'), qr/^Open cases without an owner: 1,.*saga_assign/, 'that nobody owns');
sql(q{SELECT saga_assign('o-1', 'mina')});
is(detail('cases'), '', 'until it is assigned');

sql(q{SELECT place('o-3'), saga_emit('orders', 'o-3', '{}')});
shift_time('24 minutes');
like(detail('events'), qr/^Events of topic "orders" are not being delivered: 1 waiting/, 'a topic without a relay');
sql(q{SELECT saga_ack_events(array_agg(id)) FROM saga_claim_events('{orders}')});
like(detail('queues'), qr/^Nobody is claiming from queue "payments": 2 waiting/, 'a queue without a worker');
sql(q{SELECT saga_claim('{payments}')});
like(detail('queues'), qr/^Workers are behind on queue "payments": 1 waiting/, 'or with a slow one');
sql(q{SELECT saga_pause('payments'), saga_sweep()});
is(failing(), 'paused', 'a paused queue is not blamed on its workers');
like(detail('paused'), qr/^Queue "payments" was paused by \w+ 00:0/, 'but is not forgotten');
sql(q{SELECT saga_resume('payments'); SELECT saga_claim('{payments}')});
is(failing(), '', 'the queue is served');

my $report = start_program(
    [ qw(psql -X -c), 'BEGIN ISOLATION LEVEL REPEATABLE READ', '-c', 'SELECT pg_sleep(600)' ], node_env($node));
my $pid = poll('the report', sub { sql(q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'}) });
sql(q{BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'forgotten'});
like(detail('vacuum'), qr/^Process $pid has held a snapshot .* Transaction \d+ has been prepared/, 'old snapshots');
sql("SELECT pg_terminate_backend($pid, 60000)");
sql(q{ROLLBACK PREPARED 'forgotten'});
is(detail('vacuum'), '', 'are ended');

shift_time('2 hours');
like(detail('overdue'), qr/stale_after: 2\./, 'sagas are overdue');

for my $damage ('available = available + 1', 'available = available + 1, reserved = reserved - 1') {
    like( sql("BEGIN; SET session_replication_role = replica; UPDATE saga.stock SET $damage;"
            . q{SELECT detail FROM saga_health WHERE check_name = 'stock' AND NOT ok; ROLLBACK}),
        qr/^SKUs that do not add up: 1\. The first is "SKU-A"/, "stock with $damage");
}

# Rather than wait for the next minute, the job runs when pg_cron starts.
sql(q{CREATE ROLE locked_out NOLOGIN; UPDATE cron.job SET username = 'locked_out', schedule = '@reboot'
      WHERE command ~ 'saga_sweep_loop' AND jobname ~ 'sweep'});
$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
$node->restart;
like(poll('the job to fail', sub { detail('cron') }),
    qr/^Job "saga_ext sweep postgres" failed: connection failed/, 'a failing job is named, with its error');
sql('UPDATE cron.job SET active = false');
like(detail('cron'), qr/Job "saga_ext sweep postgres" is switched off/, 'so is one that is switched off');
sql('DROP EXTENSION pg_cron');
is(detail('cron'), '', 'the view works without pg_cron');

done_testing();
