# Access across sessions and dumps.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all sql);
use Test::More;

my $node = start_node('main');

sub messages_of {
    my ($sql) = @_;
    return ($node->psql('postgres', $sql))[2];
}

sub start_psql {
    my (@commands) = @_;
    return start_program([ qw(psql -Xq --set ON_ERROR_STOP=1), map { ('--command', $_) } @commands ], node_env($node));
}

sql(<<'SQL');
    SELECT saga_define('nap', '{"steps": [{"name": "nap", "sleep": "1 hour"}]}');
    SELECT saga_start('nap', 'n-1');
    CREATE TABLE orders ();
    CREATE ROLE bi;
    CREATE ROLE mina;
    CREATE ROLE backup LOGIN IN ROLE pg_read_all_data;
SQL

like(messages_of('GRANT SELECT ON ALL TABLES IN SCHEMA public TO bi'),
    qr/WARNING: +GRANT and REVOKE do not apply.*\nDETAIL: +The privileges of bi .*\nHINT: +Use saga_grant/,
    'a blanket GRANT says what it left out');
is(messages_of('GRANT SELECT ON orders TO bi'), q{}, 'another GRANT says nothing');

subtest 'changes take turns' => sub {
    # A GRANT on a snapshot from before a saga_revoke must not bring the access back.
    sql(q{SELECT saga_grant('mina', 'operator'); CREATE TABLE go ()});
    my $wait_for_go = q{DO 'BEGIN WHILE NOT EXISTS (TABLE go) LOOP PERFORM pg_sleep(0.02); END LOOP; END'};
    my $revoker = start_psql('BEGIN', q{SELECT saga_revoke('mina', 'operator')}, $wait_for_go, 'COMMIT');
    my $count   = 'SELECT count(*) FROM pg_stat_activity WHERE';
    eventually_is($node, "$count query ^@ 'DO '", 1, 'a saga_revoke is not committed yet');
    my $granter = start_psql('BEGIN ISOLATION LEVEL REPEATABLE READ', 'SELECT 1',
        'GRANT SELECT ON ALL TABLES IN SCHEMA public TO bi', 'COMMIT');
    eventually_is($node, "$count wait_event = 'relation'", 1, 'a blanket GRANT waits for it');
    is(messages_of(q{SET lock_timeout = '10s'; CREATE TABLE other (); GRANT SELECT ON other TO bi}), q{},
        'another GRANT does not');
    sql('INSERT INTO go DEFAULT VALUES');
    is($_->finish, 0, 'both commit') for $revoker, $granter;
    is(sql(q{SELECT has_table_privilege(role, 'saga_data', 'SELECT') FROM unnest('{mina,bi}'::name[]) role}),
        "f\nf", 'and neither role has access');
};

subtest 'a role that may read all data dumps the database' => sub {
    sql(<<'SQL');
        SELECT format('CREATE ROLE %1$I; SELECT saga_grant(%1$L, %2$L)', kind || number, kind)
        FROM unnest('{app,worker,reader,operator,admin}'::text[]) kind, generate_series(1, 3) number \gexec
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO bi;
        CREATE DATABASE restored;
SQL
    sql('ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO bi', 'restored');
    my $dump = temp_file(q{});
    $node->command_ok([ qw(pg_dump --username=backup --format=custom --file), $dump, 'postgres' ], 'it is dumped');
    $node->command_checks_all([ qw(pg_restore --jobs=4 --dbname=restored), $dump ],
        0, [], [qr/\A\z/], 'and restored in parallel, without a complaint');

    my $privileges = <<'SQL';
        SELECT routine_name, grantee, privilege_type FROM information_schema.routine_privileges WHERE routine_name ^@ 'saga_'
        UNION ALL
        SELECT table_name, grantee, privilege_type FROM information_schema.table_privileges WHERE table_name ^@ 'saga_'
        ORDER BY 1, 2, 3
SQL
    is(sql($privileges, 'restored'), sql($privileges), 'every role has what it had');
    is(sql('SET ROLE reader2; SELECT saga_id FROM saga_instances', 'restored'), 'n-1', 'and the sagas are there');
};

done_testing();
