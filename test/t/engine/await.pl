# saga_await, between sessions. Its waits are far longer than the test's patience, so only news can end one.
use strict;
use warnings;

use List::Util          qw(sum);
use Saga::Test          qw(:all sql);
use Saga::Test::Hazards qw(run_script);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time);

my $node = start_node('main', allows_streaming => 1, conf => "max_connections = 520\nmax_prepared_transactions = 1");

sql(<<~'SQL');
    SELECT saga_define('order', '{"steps": [
        {"name": "payment", "queue": "payments", "undo": "refund", "state": "PAID", "args": {"card": "lax $.input.card"},
         "on_reject": {"wait": "1 hour"}, "expose": ["url"]},
        {"name": "packing", "queue": "packing", "undo": null, "state": "PACKED"},
        {"name": "shipping", "queue": "shipping", "pivot": true}]}');
    SELECT saga_define('plain', '{"steps": [{"name": "a", "queue": "plain", "undo": null}]}');
    SELECT saga_define('level3', '{"steps": [{"name": "c", "saga": "order", "pivot": true}]}');
    SELECT saga_define('level2', '{"steps": [{"name": "c", "saga": "level3", "pivot": true}]}');
    SELECT saga_define('level1', '{"steps": [{"name": "c", "saga": "level2", "pivot": true}]}');
    SELECT saga_define('billing', '{"steps": [{"name": "a", "queue": "bills", "undo": null}]}');
    CREATE TABLE invoices (id text PRIMARY KEY, state text);
    CREATE TABLE visits (n int);
    SELECT saga_attach('invoices', 'billing', 'id', 'state');
    INSERT INTO invoices VALUES ('invoice');
    SELECT saga_start('billing', 'invoice');
    SQL

my $sleepers = q{FROM pg_stat_activity WHERE wait_event = 'Extension'};

# Returns once the query sleeps.
sub waiter {
    my ($query, $server) = @_;
    $server //= $node;
    my $waiter = start_program([ qw(psql -XAtq -v VERBOSITY=sqlstate -c), $query ], node_env($server));
    poll('a waiter', sub { !$waiter->is_running || $server->safe_psql('postgres', "SELECT count(*) $sleepers") });
    return $waiter;
}

sub answer_of {
    my ($waiter) = @_;
    $waiter->finish;
    return $waiter->output =~ s/\s+\z//r;
}

sub phase { my ($id, $states) = @_; return "SELECT saga_await('$id', '1 hour', ${\ literal($states)}) ->> 'phase'" }
sub start { my ($id) = @_; return sql("SELECT saga_start('order', '$id', '{}')") }

# A busy machine can delay any one try. A wait of under a second cannot have ended by the look that it takes each second.
sub wakes_promptly {
    my ($name, $prepare) = @_;
    my $tries = 0;
    my $prompt = poll("a prompt wake of $name", sub {
        my ($awaited, $moved) = $prepare->($name . ++$tries);
        my $waiter = waiter("SELECT saga_await('$awaited', '1 hour') ->> 'phase', extract(epoch FROM now()), "
                . 'extract(epoch FROM clock_timestamp())');
        my ($commit) = sql(<<~"SQL") =~ /(\S+)\z/;
            BEGIN;
            SELECT saga_advance('$moved', 'payment', 'pending', '{"url": "u"}');
            SELECT extract(epoch FROM clock_timestamp());
            COMMIT;
            SQL
        my ($phase, $began, $woke) = split /[|]/, answer_of($waiter);
        return $woke - $began < 1 && $woke - $commit < 0.05 && $phase;
    });
    return is($prompt, 'action_required', "$name: wakes within 50 ms of the commit");
}

sub family {
    my ($id, $awaited) = @_;
    sql("SELECT saga_start('level1', '$id', '{}')");
    return map { sql("SELECT saga_id FROM saga_instances WHERE definition = '$_' ORDER BY started_at DESC LIMIT 1") }
        $awaited, 'order';
}

wakes_promptly(saga        => sub { my ($id) = @_; start($id); return ($id, $id) });
wakes_promptly(root        => sub { my ($id) = @_; return family($id, 'level1') });
wakes_promptly(grandparent => sub { my ($id) = @_; return family($id, 'level2') });

start('o1');
is(sql(q{SELECT saga_await('o1', '20 ms', locale => 'ko') = saga_explain('o1', 'ko'), clock_timestamp() - now() >= '20 ms'}),
    't|t', 'after max_wait it answers as saga_explain does');

my $waiter = waiter(phase('o1'));
is(sql("SELECT backend_xid IS NULL $sleepers"), 't', 'a waiter has locked no row');
sql(q{BEGIN; SELECT saga_cancel('o1'); ROLLBACK; SELECT saga_advance('o1', 'payment', 'unknown')});
sql(q{SELECT saga_advance('o1', 'payment', 'rejected')});
is(answer_of($waiter), 'action_required', 'it waits through a rollback and through doubt');
is(sql(phase('o1')),   'action_required', 'and not at all when there is news already');

sql(q{SELECT saga_amend('o1', '{"card": "b"}')});
$waiter = waiter(phase('o1', '{PAYMENT_REJECTED, PAID}'));
ok($waiter->is_running, q{the first card's state does not end the wait for the second});
sql(<<~'SQL');
    BEGIN;
    SELECT saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim('{payments}', 100) WHERE saga_id = 'o1';
    SELECT saga_advance('o1', 'packing', 'succeeded');
    COMMIT;
    SQL
is(answer_of($waiter),         'processing', 'a state that was passed within one commit ends it');
is(sql(phase('o1', '{PAID}')), 'processing', 'as does one that was passed before the call');

$waiter = waiter(phase('o1'));
sql("SELECT pg_cancel_backend(pid) $sleepers");
is(answer_of($waiter), 'ERROR:  57014', 'it can be cancelled');

$waiter = waiter(phase('o1'));
sql(q{BEGIN; SELECT saga_advance('o1', 'shipping', 'succeeded'); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'});
is(answer_of($waiter), 'confirmed', 'it finds a prepared commit');

start('o2');
my $short = q{SELECT saga_await('o2', '10 ms') ->> 'phase'};
for my $case (
    [ '25000', 'REPEATABLE READ',   "BEGIN ISOLATION LEVEL REPEATABLE READ; $short" ],
    [ '25000', 'SERIALIZABLE',      "BEGIN ISOLATION LEVEL SERIALIZABLE; $short" ],
    [ '25000', 'its own start',     q{BEGIN; SELECT saga_start('order', 'o3', '{}'); SELECT saga_await('o3')} ],
    [ '25000', 'its own amendment', qq{BEGIN; SAVEPOINT s; SELECT saga_amend('o2', '{"x": 1}'); RELEASE s; $short} ],
    [ '25000', 'its own claim',     "BEGIN; SELECT saga_claim('{payments}', 100); $short" ],
    [ '25000', 'its own row lock',  q{BEGIN; SELECT FROM invoices FOR UPDATE; SELECT saga_await('invoice')} ],
    [ q{},     'other writes',      "BEGIN; INSERT INTO visits VALUES (1); $short" ],
    [ q{},     'work taken back',   "BEGIN; SAVEPOINT s; SELECT saga_cancel('o2'); ROLLBACK TO s; $short" ],
    [ q{},     'READ ONLY',         "BEGIN READ ONLY; $short" ],
    [ q{},     'no need to wait',   q{BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT saga_await('o1'), saga_await('o2', '0')} ],
    [ 'SG001', 'no such saga',      q{SELECT saga_await('nobody')} ],
    [ '22004', 'no id',             q{SELECT saga_await(NULL)} ],
    [ '22004', 'no max_wait',       q{SELECT saga_await('o2', NULL)} ],
    [ '22004', 'a null state',      q{SELECT saga_await('o2', states => '{NULL}')} ],
    [ '22004', 'no locale',         q{SELECT saga_await('o2', locale => NULL)} ],
    [ '22023', 'a negative wait',   q{SELECT saga_await('o2', '-1 second')} ]) {
    my ($expected, $name, $script) = @{$case};
    is((run_script($node, $script))[1], $expected, "$name: " . ($expected || 'allowed'));
}
is(sql("BEGIN; $short; SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "processing\n0", 'no lock is left');

$node->backup('copy');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'copy', has_streaming => 1);
$standby->start;
$waiter = waiter(phase('o2'), $standby);
sql(q{SELECT saga_advance('o2', 'payment', 'rejected')});
is(answer_of($waiter), 'action_required', 'it works on a standby');
$standby->stop;

# What waiters cost is counted in the times that they ran, which no other load on the machine changes.
sql(q{SELECT count(saga_start('order', 'w' || n, '{}')) FROM generate_series(0, 499) n});
my $crowd = start_program(
    [ qw(pgbench -n -c 500 -t 1 -f), temp_file(q{SELECT saga_await('w' || :client_id, '1 hour')}) ], node_env($node));
eventually_is($node, "SELECT count(*) $sleepers", 500, '500 wait');

my @pids = split /\n/, sql("SELECT pid $sleepers");
sub sleeps { return sum map { slurp_file("/proc/$_/status") =~ /^voluntary_ctxt_switches:\s+(\d+)/m } @pids }
my ($began, $before) = (time, sleeps());
sql(<<~'SQL');
    DO $$ BEGIN
        FOR n IN 1..1000 LOOP
            PERFORM saga_start('plain', 'p' || n, '{}'), saga_advance('p' || n, 'a', 'succeeded');
            COMMIT;
        END LOOP;
    END $$
    SQL
cmp_ok((sleeps() - $before) / 500, '<', 2 + 2 * (time - $began), '1,000 commits of other sagas do not wake them');
sql(q{SELECT count(saga_cancel('w' || n)) FROM generate_series(0, 499) n});
is($crowd->finish, 0, 'one commit ends all their waits');

done_testing();
