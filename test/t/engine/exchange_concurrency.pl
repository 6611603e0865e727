# Many sessions start, exchange and cancel the same sagas, while their indexes are rebuilt.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main');

my $setup = <<~'SQL';
    CREATE EXTENSION saga_ext;
    CREATE EXTENSION amcheck;
    SELECT saga_define('order', '{"deadline": "1 day", "steps": [
        {"name": "pay", "queue": "pay", "undo": "refund", "timeout": "1 hour"},
        {"name": "pack", "queue": "ship", "undo": "unpack", "timeout": "1 hour"},
        {"name": "ship", "queue": "ship", "undo": "recall", "timeout": "1 hour"}]}');
    CREATE TABLE started (saga_id text);
    CREATE TABLE given (saga_id text, command text, attempt bigint, is_whole boolean);
    CREATE TABLE in_flight (worker int, saga_id text, command text, attempt bigint, undo boolean);

    -- One in ten is stored out of line.
    CREATE FUNCTION input_of(id text) RETURNS jsonb LANGUAGE sql
    RETURN (SELECT to_jsonb(array_agg(md5(id || n))) FROM generate_series(1, CASE WHEN id LIKE '%0' THEN 300 ELSE 1 END) n);

    CREATE FUNCTION work(me int) RETURNS void LANGUAGE sql AS $$
        WITH done AS (DELETE FROM in_flight WHERE worker = me RETURNING *),
        got AS (SELECT e.* FROM (SELECT array_agg(saga_id) ids, array_agg(command) commands, array_agg(attempt) attempts,
                                        array_agg(CASE WHEN NOT undo AND random() < 0.1 THEN 'rejected' ELSE 'succeeded' END) outcomes
                                 FROM done) d,
                     saga_exchange('{pay,ship}', '{4,6}', 'w', ids, commands, outcomes, NULL, attempts) e WHERE report IS NULL),
        noted AS (INSERT INTO given SELECT saga_id, command, attempt, payload = input_of(saga_id) FROM got)
        INSERT INTO in_flight SELECT me, saga_id, command, attempt, undo FROM got
    $$;
    SQL

my @scripts = (<<~'SQL', ('SELECT work(:client_id)') x 3, <<~'SQL');
    INSERT INTO started SELECT saga_id
    FROM (SELECT array_agg(id) ids, array_agg(input_of(id)) inputs
          FROM (SELECT 'o' || (SELECT count(*) FROM started) + (random() * 9)::int id FROM generate_series(1, 5)) near) a,
         saga_start_each('order', ids, inputs)
    WHERE disposition = 'applied';
    SQL
    SELECT saga_cancel(saga_id) FROM (SELECT saga_id FROM saga_outbox ORDER BY random() LIMIT 1) one;
    SQL

my $upkeep = <<~'SQL';
    REINDEX TABLE CONCURRENTLY saga.saga;
    REINDEX TABLE CONCURRENTLY saga.outbox;
    CREATE INDEX CONCURRENTLY by_id ON saga.history (saga_id);
    SELECT bt_index_check('saga.by_id', true);
    VACUUM saga.saga, saga.outbox;
    DROP INDEX CONCURRENTLY saga.by_id;
    SQL

sub pgbench {
    my ($database, $clients, $transactions, @files) = @_;
    return start_program(
        [
            qw(pgbench --no-vacuum --max-tries=1000), "--client=$clients",
            "--transactions=$transactions",           map { '--file=' . temp_file($_) } @files
        ],
        node_env($node, $database));
}

for my $level ('read committed', 'repeatable read', 'serializable') {
    my $database = $level =~ tr/ /_/r;
    my $sql      = sub { $node->safe_psql($database, shift) };
    $node->safe_psql('postgres',
        "CREATE DATABASE $database; ALTER DATABASE $database SET default_transaction_isolation = '$level'");
    $sql->($setup);

    for my $run (pgbench($database, 6, 150, @scripts), pgbench($database, 1, 3, $upkeep)) {
        is($run->finish, 0, "$database: every client finishes") or diag $run->output;
    }
    poll('the last commands',
        sub { $sql->('SELECT FROM generate_series(0, 59) n, work(n % 6); SELECT count(*) FROM saga_outbox') eq '0' });
    is($sql->(<<~'SQL'), 't|0|0|0', "$database: each id started once, each command was given once and whole, and all ended");
        SELECT count(*) > 20, count(*) - count(DISTINCT saga_id),
               (SELECT count(*) - count(DISTINCT (saga_id, command)) FILTER (WHERE is_whole) FROM given),
               (SELECT count(*) FROM saga_instances WHERE NOT finished)
        FROM started
        SQL
    is($sql->(<<~'SQL'), '', "$database: no entry of history is lost");
        SELECT saga_id FROM saga_instances i WHERE version <> (SELECT count(*) FROM saga_history WHERE saga_id = i.saga_id);
        SELECT FROM pg_index, bt_index_parent_check(indexrelid, true)
        WHERE indrelid::regclass::text IN ('saga.saga', 'saga.history', 'saga.outbox');
        SQL
}

done_testing();
