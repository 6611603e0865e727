# Many sessions on the same few SKUs, at each isolation level: nothing oversold, and no deadlock.
use strict;
use warnings;

use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_node('main', conf => "max_connections = 30\ndeadlock_timeout = 200ms");

my %scripts = (
    start => <<~'SQL',
        SELECT count(*) FROM saga_start_many((
            SELECT jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', 'o' || (random() * :ids::int)::int + n * 0,
                                                'input', basket('S' || (random() * 4)::int, 'S' || (random() * 4)::int)))
            FROM generate_series(1, 6) n));
        SQL
    work => <<~'SQL',
        SELECT coalesce(jsonb_agg(jsonb_build_object('saga_id', saga_id, 'command', command, 'attempt', attempt, 'outcome',
            CASE WHEN NOT undo AND random() < 0.4 THEN 'rejected' ELSE 'succeeded' END) ORDER BY random()), '[]') AS reports
        FROM saga_claim('{payments,shipping}', 8) \gset
        SELECT count(*) FROM saga_advance_many(:reports);
        SQL
    cancel => <<~'SQL',
        SELECT saga_cancel(saga_id) FROM (SELECT saga_id FROM saga_outbox WHERE saga_id <> 'unanswered' ORDER BY random() LIMIT 1) one;
        SQL
    sweep => <<~'SQL',
        SELECT set_config('saga.time_shift', '2 hours', true), saga_sweep(5);
        SQL
    late_buyer => <<~'SQL',
        SELECT set_config('saga.time_shift', '2 hours', true),
               saga_hold(gen_random_uuid()::text, basket('S' || (random() * 4)::int, 'S' || (random() * 4)::int) -> 'items', '1 ms');
        SQL
);

# Serialization failures are retried, as a client must. Any other error ends the run.
sub pgbench {
    my ($database, $clients, $transactions, @scripts) = @_;
    my $run = start_program(
        [
            qw(pgbench --no-vacuum --protocol=extended --max-tries=1000 --failures-detailed --random-seed=1 --define=ids=1500),
            "--client=$clients", "--transactions=$transactions", map { '--file=' . temp_file($_) } @scripts
        ],
        node_env($node, $database));
    is($run->finish, 0, "$database: every client finishes") or diag $run->output;
    return;
}

for my $level ('read committed', 'repeatable read', 'serializable') {
    my $database = $level =~ tr/ /_/r;
    my $sql      = sub { $node->safe_psql($database, shift) };
    $node->safe_psql('postgres',
        "CREATE DATABASE $database; ALTER DATABASE $database SET default_transaction_isolation = '$level'");
    $sql->('CREATE EXTENSION saga_ext');
    open_shop($node, $database);

    $sql->(q{SELECT saga_restock('LAST', 1)});
    pgbench($database, 20, 1, q{SELECT saga_start('order', 'buyer' || :client_id, basket('LAST'))});
    is($sql->(<<~'SQL'), '1|1|19', "$database: twenty buyers of the last unit get one hold and one payment");
        SELECT (SELECT count(*) FROM saga_holds WHERE status = 'held'), (SELECT count(*) FROM saga_outbox), count(*)
        FROM saga_instances WHERE reason = 'insufficient_stock'
        SQL

    $sql->(q{SELECT saga_restock('EXACT', 100)});
    pgbench($database, 10, 10, q{SELECT saga_hold(gen_random_uuid()::text, basket('EXACT') -> 'items')});
    is($sql->(q{SELECT available, reserved FROM saga_stock WHERE sku = 'EXACT'}),
        '0|100', "$database: nobody is refused while there is stock");

    $sql->(q{SELECT saga_restock('S' || n, 60) FROM generate_series(0, 4) n});
    pgbench($database, 8, 60, @scripts{qw(start start work work work cancel sweep late_buyer)});
    $sql->(q{SET saga.time_shift = '3 hours'; SELECT saga_sweep(10000), finish_all(), saga_sweep(10000), finish_all()});
    like(
        $sql->(q{SET saga.time_shift = '4 hours'; SELECT FROM saga_sweep(10000); SELECT finish_all()}),
        qr/\A\d+ CANCELLED, \d+ COMPLETED\z/,
        "$database: every saga ends");
    is($sql->(<<~'SQL'), '', "$database: the stock adds up, and what is sold belongs to completed orders");
        SELECT miscounted()
        UNION ALL SELECT sku FROM saga_stock WHERE sku LIKE 'S%' AND (available + confirmed <> 60 OR reserved <> 0)
        UNION ALL SELECT saga_id FROM saga_instances i LEFT JOIN saga_holds h USING (saga_id)
                  WHERE (i.status = 'COMPLETED') <> (h.status IS NOT DISTINCT FROM 'confirmed')
        SQL
}

# The dump's connections share one snapshot, so no saga is torn between tables.
open_shop($node);
$node->safe_psql('postgres', q{SELECT saga_restock('S' || n, 5000000) FROM generate_series(0, 4) n});

# Whatever the traffic has finished by then, this one is running in the dump.
$node->safe_psql('postgres', q{SELECT saga_start('order', 'unanswered', basket('S0')); SELECT saga_claim('{payments}')});
my $traffic = start_program(
    [ qw(pgbench --no-vacuum --protocol=extended --client=2 --rate=200 --time=600 --define=ids=1000000000),
      map { '--file=' . temp_file($_) } @scripts{qw(start work cancel)} ],
    node_env($node));
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
eventually_is($node, q{SELECT count(*) FILTER (WHERE status = 'COMPLETED') > 5 AND bool_or(status = 'CANCELLED') FROM saga_instances},
    't', 'orders are under way');
$node->command_ok([ qw(pg_dump --format=directory --jobs=3 --file), $dump, 'postgres' ], 'a parallel dump in mid-flight');
ok($traffic->is_running, 'while they go on') or diag $traffic->output;
$traffic->stop;
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ qw(pg_restore --exit-on-error --jobs=3 --dbname=restored), $dump ], 'a parallel restore');
like($node->safe_psql('restored', <<~'SQL'), qr/\At\n\d+ CANCELLED, \d+ COMPLETED\z/, 'its sagas are whole, and end');
    SELECT bool_or(status = 'RUNNING') AND sum(version) = (SELECT count(*) FROM saga_history) FROM saga_instances;
    SELECT FROM saga_activate('restored');
    SET saga.time_shift = '20 minutes';
    SELECT FROM saga_sweep(10000);
    SET saga.time_shift = '30 minutes';
    SELECT finish_all() UNION ALL SELECT miscounted();
    SQL

my @deadlocks = PostgreSQL::Test::Utils::slurp_file($node->logfile) =~ /deadlock detected.*(?:\n.*){0,8}/g;
is(scalar @deadlocks, 0, 'no deadlock') or diag $deadlocks[0];

done_testing();
