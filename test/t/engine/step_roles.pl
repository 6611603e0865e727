# The role of function steps through dumps, logical replication and deploys that overlap.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(run_command);
use Saga::Test              qw(:all sql);
use Test::More;

my $node = start_node('main', allows_streaming => 'logical', conf => 'client_min_messages = warning');
my $flow = q{'{"steps": [{"name": "points", "function": "public.act", "undo": "public.act"},
                         {"name": "ship", "queue": "q", "pivot": true}]}'};
my $act = 'CREATE FUNCTION act(command jsonb) RETURNS jsonb LANGUAGE sql RETURN to_jsonb(current_user)';

# Cancels the saga, and says who ran its undo.
sub undone_as {
    my ($database, $id) = @_;
    sql("SELECT saga_activate('restored'); SELECT saga_cancel('$id'); SELECT saga_advance('$id', 'ship', 'rejected')", $database);
    return sql("SELECT data #>> '{}' FROM saga_data WHERE saga_id = '$id' AND command = 'points.undo' AND kind = 'result'",
        $database);
}

sub run_tool {
    my @command = @_;
    local %ENV = (%ENV, node_env($node));
    my (undef, $errors) = run_command(\@command);
    is($errors, q{}, "$command[0] has no complaint");
    return;
}

my $dump = temp_file(q{});

sub restore {
    my ($database, @options) = @_;
    sql("CREATE DATABASE $database");
    run_tool('pg_restore', "--dbname=$database", @options, $dump);
    return $database;
}

sql(<<"SQL");
CREATE ROLE deploy;
SELECT saga_grant('deploy', 'admin');
$act;
SET ROLE deploy;
SELECT saga_define('flow', $flow);
SELECT saga_start('flow', 'o' || n) FROM generate_series(1, 3) n;
SQL
run_tool('pg_dump', '--format=custom', "--file=$dump");

is(undone_as(restore('no_privileges', '--no-privileges'), 'o1'), 'deploy', 'a restore without privileges keeps the role');
for my $options (['--no-owner'], [ '--no-owner', '--no-privileges' ]) {
    my $database = restore('no_owner_' . @{$options}, @{$options});
    is(undone_as($database, 'o1'), q{}, "@{$options} does not hand the steps to the superuser");
    is(sql(q{SELECT ok FROM saga_health WHERE check_name = 'roles'}, $database), 'f', 'health says so');
    sql("SELECT saga_grant('deploy', 'admin'); SET ROLE deploy; SELECT saga_define('flow', $flow)", $database);
    is(undone_as($database, 'o2'), 'deploy', 'and the next deploy repairs sagas in flight');
}

sql('ALTER ROLE deploy RENAME TO renamed; CREATE ROLE deploy SUPERUSER');
run_tool('pg_dump', '--format=custom', "--file=$dump");
is(undone_as(restore('whole', '--jobs=2'), 'o1'), 'renamed', 'a dump carries a renamed role, and not its old name');
run_tool('pg_restore', '--dbname=whole', '--clean', $dump);
is(undone_as('whole', 'o2'), 'renamed', 'also over an earlier copy');
is($node->psql('whole', 'DROP EXTENSION saga_ext'), 0, 'whose extension can be dropped');

restore('structure', '--schema-only', '--no-owner', '--no-privileges');
is( sql("SELECT FROM saga_grant('renamed', 'admin'); SET ROLE renamed; SELECT FROM saga_define('flow', $flow);
         SELECT runs_as FROM saga_definitions", 'structure'),
    'renamed',
    'a marker that came with a schema file is replaced'
);

sql('DROP OWNED BY renamed');
run_tool('pg_dump', '--format=custom', "--file=$dump");
is(undone_as(restore('lost'), 'o1'), q{}, 'a restore does not look for a lost role by its name');

# Rows as a dump of 0.1.0 has them.
sql('CREATE DATABASE old');
sql(<<'SQL', 'old');
CREATE EXTENSION saga_ext;
COPY saga.definition (definition_id, name, version, definition, defined_at, defined_by, search_path) FROM stdin;
1	kept	1	{"steps": [{"name": "f", "pivot": true, "function": "public.act"}]}	2026-01-01	renamed	public, pg_temp
2	orphan	1	{"steps": [{"name": "f", "pivot": true, "function": "public.act"}]}	2026-01-01	gone	public, pg_temp
\.
CREATE ROLE gone;
ALTER ROLE renamed RENAME TO again;
SQL
is(sql('SELECT name, runs_as FROM saga_definitions ORDER BY 1', 'old'),
    "kept|again\norphan|", 'a row that has only a name is bound to its role as it is restored, or never');

# A subscriber gets rows, and no DDL.
sql('CREATE DATABASE blue; CREATE DATABASE green');
sql("CREATE EXTENSION saga_ext; $act; SELECT saga_grant('again', 'admin')", $_) for qw(blue green);
sql("CREATE PUBLICATION p FOR ALL TABLES; SELECT pg_create_logical_replication_slot('s', 'pgoutput')", 'blue');
sql('CREATE SUBSCRIPTION s CONNECTION ' . literal($node->connstr('blue'))
        . ' PUBLICATION p WITH (create_slot = false, copy_data = false)', 'green');
sql("SET ROLE again; SELECT saga_define('flow', $flow); SELECT saga_start('flow', 'o1')", 'blue');
poll('the saga to be replicated', sub { sql('SELECT count(*) FROM saga_instances', 'green') });
sql('DROP SUBSCRIPTION s', 'green');
is(undone_as('green', 'o1'), 'again', 'a definition that arrives by logical replication has its role');

# Two deploys at once, of a new version and then of one that has lost its role.
sql("CREATE ROLE rival; SELECT saga_grant('rival', 'admin')", 'blue');
for my $race ('define', 'take over') {
    sql("DROP OWNED BY again; SELECT saga_grant('again', 'admin')", 'blue');
    sql('CREATE TABLE gate ()', 'blue');
    my @deploys;
    for my $role (qw(again rival)) {
        my $hold = $role eq 'again'
            ? q{DO $$ BEGIN WHILE NOT EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$} : q{};
        push @deploys, start_program(
            [ qw(psql -XAtq -v ON_ERROR_STOP=1), map { ('-c', $_) }
                'BEGIN', "SET LOCAL ROLE $role", "SELECT 'version ' || saga_define('raced', $flow)", 'RESET ROLE', $hold, 'COMMIT' ],
            node_env($node, 'blue'));
        eventually_is($node, q{SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO %' OR wait_event = 'transactionid'},
            scalar @deploys, "$role is under way");
    }
    sql('INSERT INTO gate DEFAULT VALUES', 'blue');
    is($_->finish, 0, "two deploys that $race at once both succeed") for @deploys;
    is(sql(q{SELECT version, runs_as FROM saga_definitions WHERE name = 'raced'}, 'blue'), '1|again', 'and the first keeps it');
    sql('DROP TABLE gate', 'blue');
}

done_testing;
