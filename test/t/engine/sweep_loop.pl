# saga_sweep_loop has no caller to hand an error to: no saga's trouble may keep it from the others.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main');
$node->safe_psql('postgres', <<~'SQL');
    CREATE TABLE allowed (saga_id text);
    CREATE TABLE entry (saga_id text);
    CREATE TABLE busy ();

    -- Finds its table through the search_path, as users' triggers do.
    CREATE FUNCTION check_entry() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        ASSERT NEW.saga_id IN (TABLE allowed), 'not allowed';
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER check_entry AFTER INSERT ON entry DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_entry();

    CREATE FUNCTION act(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
    BEGIN
        EXECUTE command #>> '{payload,statement}';
        RETURN '{}';
    END $$;
    SELECT saga_define('flow', '{"steps": [{"name": "nap", "sleep": "1 ms"},
        {"name": "act", "function": "public.act", "undo": null, "retry": {"delay": "1 hour", "max_delay": "1 hour"}}]}');

    SELECT saga_define('sale', '{"steps": [{"name": "nap", "sleep": "1 ms"},
        {"name": "stock", "hold": "$.input.items"}, {"name": "keep", "confirm": "stock"}]}');
    SELECT saga_restock('SKU-A', 100);

    INSERT INTO allowed VALUES ('good entry');
    SELECT saga_start('flow', id, jsonb_build_object('statement', statement)) FROM (VALUES
        ('bad entry', $$INSERT INTO entry VALUES ('bad entry')$$),
        ('blocked', 'LOCK busy'),
        ('deadlock', 'DO $$ BEGIN RAISE deadlock_detected; END $$'),
        ('good entry', $$INSERT INTO entry VALUES ('good entry')$$),
        ('healthy', 'SELECT'),
        ('remote timeout', 'DO $$ BEGIN RAISE query_canceled; END $$'),
        ('serialization', 'DO $$ BEGIN RAISE serialization_failure; END $$')) v (id, statement);
    SQL

my $blocker = start_program([ 'psql', '-Xc', 'BEGIN; LOCK saga.stock IN EXCLUSIVE MODE; LOCK busy; SELECT pg_sleep(300)' ], node_env($node));
eventually_is($node, q{SELECT count(*) FROM pg_locks WHERE relation = 'busy'::regclass}, 1, 'a table is locked');

# A pass gives functions one second, so a slow machine needs several.
my $pass = q{SET lock_timeout = '50 ms'; CALL saga_sweep_loop('1 ms')};
poll('the last saga to be tried', sub {
    $node->safe_psql('postgres', $pass);
    return PostgreSQL::Test::Utils::slurp_file($node->logfile) =~ /the sweep lost a race for saga "serialization"/;
});

is($node->safe_psql('postgres', 'SELECT saga_id, state FROM saga_instances ORDER BY 1'), <<~'ROWS' =~ s/\n\z//r, 'each had its turn');
    bad entry|NEEDS_REVIEW
    blocked|ACT_PENDING
    deadlock|ACCEPTED
    good entry|COMPLETED
    healthy|COMPLETED
    remote timeout|ACT_PENDING
    serialization|ACCEPTED
    ROWS
is($node->safe_psql('postgres', 'SELECT saga_id, command, kind FROM saga_cases'),
    'bad entry|*|error', 'a deferred constraint that fails opens a case');
is($node->safe_psql('postgres', 'TABLE entry'), 'good entry', 'and one that holds is committed');
like($node->safe_psql('postgres', q{SET saga.time_shift = '10 minutes'; TABLE saga_health}),
    qr/over 90 seconds late: 2,/, 'a saga that never wins its race shows in saga_health');
like(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/the sweep lost a race for saga "deadlock"/, 'and is in the log');

$node->safe_psql('postgres', <<~'SQL');
    SELECT saga_start('flow', 'blocked again', '{"statement": "LOCK busy"}'), pg_sleep(0.01);
    SELECT saga_cancel('deadlock'), saga_cancel('serialization');
    CALL saga_sweep_loop('1 ms');
    SQL
is($node->safe_psql('postgres', q{SELECT data ->> 'sqlstate' FROM saga_data WHERE saga_id = 'blocked again' AND data ? 'sqlstate'}),
    '55P03', 'without a lock_timeout, the loop sets its own');

# Two seconds for each of these would be well over a minute.
my %crowds = (flow => '{"statement": "LOCK busy"}', sale => '{"items": [{"sku": "SKU-A", "quantity": 1}]}');
for my $definition (sort keys %crowds) {
    like($node->safe_psql('postgres', <<~"SQL"), qr/^COMPLETED$/m, "40 ${definition}s that want one lock do not each wait for it");
        SELECT FROM generate_series(1, 40) n, saga_start('$definition', '$definition' || n, '$crowds{$definition}');
        SELECT FROM saga_start('flow', 'beside $definition', '{"statement": "SELECT"}'), pg_sleep(0.01);
        SET statement_timeout = '45 s';
        CALL saga_sweep_loop('1 ms');
        SELECT state FROM saga_instances WHERE saga_id = 'beside $definition';
        SQL
}

$blocker->signal('INT');
$blocker->finish;
done_testing();
