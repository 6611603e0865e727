# A database that has gone back in time is inactive, and one that has only stopped for a moment is not.
use strict;
use warnings;

use Cwd qw(getcwd);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_node('main', extension => 0, allows_streaming => 1, has_archiving => 1);

my $cause = q{SELECT CASE WHEN ok THEN 'active' ELSE substring(detail FROM 'dump|copy|recovered|saga_deactivate') END
              FROM saga_health WHERE check_name = 'active'};
my $draw = <<~'SQL';
    SELECT FROM saga_emit('ids', 'key', '0');
    SELECT (SELECT max(id) FROM saga.event), generation
    FROM saga_hold(gen_random_uuid()::text, basket('B') -> 'items', '1 day');
    SQL

sub cause_in {
    my ($server, $database) = @_;
    return $server->safe_psql($database, $cause);
}

# The order began three hours ago, and was last swept ten minutes later. Its hold was good for an hour.
$node->safe_psql('postgres', 'CREATE DATABASE shop');
$node->safe_psql('shop',     'CREATE EXTENSION saga_ext');
open_shop($node, 'shop');
$node->safe_psql('postgres', 'CREATE DATABASE unused TEMPLATE shop');
$node->safe_psql('shop',     <<~'SQL');
    SET saga.time_shift = '-180 minutes';
    SELECT saga_restock('A', 1), saga_restock('B', 1000);
    SELECT saga_start('order', 'o1', basket('A'));
    SET saga.time_shift = '-170 minutes';
    SELECT saga_sweep();
    SQL

my ($plain, $inserts, $archive) = map { temp_file(q{}) } 1 .. 3;
$node->command_ok([ qw(pg_dump shop --file),                 $plain ],   'a plain dump');
$node->command_ok([ qw(pg_dump shop --inserts --file),       $inserts ], 'one of INSERTs');
$node->command_ok([ qw(pg_dump shop --format=custom --file), $archive ], 'an archive');
$node->safe_psql('postgres', 'CREATE DATABASE copied TEMPLATE shop');
$node->backup('base');
$node->safe_psql('shop', q{SELECT pg_create_restore_point('before'); SELECT pg_switch_wal()});

# In the time that is lost, ids are drawn.
$node->safe_psql('shop', $draw x 40);
my @lost = split /[|]/, $node->safe_psql('shop', $draw);

sub draws_anew {
    my ($server, $database, $name) = @_;
    my @drawn = split /[|]/, $server->safe_psql($database, $draw);
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    ok($drawn[0] > $lost[0] && $drawn[1] > $lost[1], $name) or diag "@drawn after @lost";
    @lost = @drawn;
    return;
}

sub check_restored {
    my ($server, $database, $expected, $name) = @_;
    is($server->safe_psql($database, "BEGIN READ ONLY; $cause; COMMIT"), $expected, "$name: inactive");
    is($server->safe_psql($database, <<~'SQL'), '0|0|0', "$name: nothing is swept or claimed");
        SELECT saga_sweep(), (SELECT count(*) FROM saga_claim('{payments}')), (SELECT count(*) FROM saga_claim_events('{orders}'))
        SQL
    draws_anew($server, $database, "$name: no id is drawn again meanwhile");
    is(cause_in($server, $database), $expected, "$name: calls leave it inactive");
    is($server->safe_psql($database, <<~'SQL'), "t\n0\nRUNNING|5\n1", "$name: activated, the order has its 50 minutes");
        SELECT saga_activate('reconciled');
        SELECT saga_sweep();
        SELECT s.status, round(extract(epoch FROM expires_at - now()) / 600) FROM saga_instances s JOIN saga_holds USING (saga_id);
        SELECT count(*) FROM saga_claim('{payments}');
        SQL
    return;
}

sub restore {
    my ($database, @command) = @_;
    $node->command_checks_all([ @command, "--dbname=$database" ], 0, [], [qr/\A\z/], "$database: the restore");
    return;
}

my @psql = qw(psql -Xq -v ON_ERROR_STOP=1 --file);
my %ways = (
    plain    => [ @psql,                     $plain ],
    inserts  => [ @psql,                     $inserts ],
    parallel => [ qw(pg_restore --jobs=3),   $archive ],
);
for my $database (sort keys %ways) {
    $node->safe_psql('postgres', "CREATE DATABASE $database");
    restore($database, @{ $ways{$database} });
    check_restored($node, $database, 'dump', $database);
}
restore('parallel', qw(pg_restore --clean --single-transaction), $archive);
check_restored($node, 'parallel', 'dump', 'the same dump over the same database');

$node->safe_psql('postgres', 'CREATE DATABASE in_parts');
restore('in_parts', qw(pg_restore --schema-only), $archive);
is(cause_in($node, 'in_parts'), 'active', 'a schema alone, as a framework loads it, is active');
$node->safe_psql('in_parts', 'SELECT saga_sweep()');
restore('in_parts', qw(pg_restore --data-only --disable-triggers), $archive);
check_restored($node, 'in_parts', 'dump', 'its data, with triggers disabled');

check_restored($node, 'copied', 'copy', 'a copy by template');
is($node->safe_psql('unused', q{SELECT saga_restock('A', 1); SELECT FROM saga_start('order', 'o1', basket('A')); SELECT finish_all()}),
    "1\n1 COMPLETED", 'a copy of a template with only definitions needs no activation');
is(cause_in($node, 'unused'), 'active', 'nor does it once it has sagas');

sub recover {
    my ($name, $target) = @_;
    my $recovered = PostgreSQL::Test::Cluster->new($name);
    $recovered->init_from_backup($node, 'base', has_restoring => 1, standby => 0);
    $recovered->append_conf('postgresql.conf',
        "archive_mode = off\nrecovery_target_name = '$target'\nrecovery_target_action = promote");
    $recovered->start;
    $recovered->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()') or BAIL_OUT('the recovery did not end');
    return $recovered;
}

my $segment = $node->safe_psql('shop', 'SELECT pg_walfile_name(pg_switch_wal())');
poll('the archive', sub { -e $node->archive_dir . "/$segment" });
my $recovered = recover('recovered', 'before');
crash_node($recovered);
check_restored($recovered, 'shop', 'recovered', 'point-in-time recovery');
crash_node($recovered);
is(cause_in($recovered, 'shop'), 'active', 'an activation outlasts a crash');
$recovered->stop;

$node->restart;
is(cause_in($node, 'shop'), 'active', 'a restart leaves the original active');
$node->safe_psql('unused', q{SELECT saga_deactivate('for a test')});
crash_node($node);
is(cause_in($node, 'shop'),   'active',          'and so does a crash');
is(cause_in($node, 'unused'), 'saga_deactivate', 'which does not end an inactivity either');

# Three databases whose last sign of life differs, and a session that is connected across the failover.
$node->safe_psql('postgres', "CREATE DATABASE $_ TEMPLATE shop") for qw(swept called idle);
for my $database (qw(swept called idle)) {
    $node->safe_psql($database, <<~'SQL');
        SET session_replication_role = replica;
        DELETE FROM saga.hold WHERE saga_id IS NULL;
        DELETE FROM saga.event;
        RESET session_replication_role;
        SET saga.time_shift = '-6 minutes';
        SELECT saga_activate('a copy for a test');
        SELECT saga_sweep();
        SQL
}
$node->safe_psql('swept',  q{SET saga.time_shift = '-1 minute'; SELECT saga_sweep()});
$node->safe_psql('called', q{SET saga.time_shift = '-1 minute'; SELECT saga_claim('{payments}')});
$node->backup('latest');
@lost = split /[|]/, $node->safe_psql('swept', $draw x 40 . "SELECT 'last';\n" . $draw) =~ s/.*last\n//sr;

my $standby = PostgreSQL::Test::Cluster->new('standby');
$node->stop;
$standby->init_from_backup($node, 'latest', has_streaming => 1);
$standby->start;
is($standby->safe_psql('idle', 'SELECT saga_is_active(); SELECT FROM pg_promote(); SELECT saga_is_active()'),
    "t\nf", 'a failover after six minutes of silence is a recovery, also to a session from before');
is($standby->safe_psql($_, "SET saga.time_shift = '1 hour'; $cause"),
    'active', "a failover soon after it was $_ is not, however late it is noticed")
    for qw(swept called);
draws_anew($standby, 'swept', 'the ids of its lost commits are not drawn again');

# pg_upgrade makes a new system, whose timeline is 1 again. It also goes from a version to the same one.
$standby->safe_psql('postgres', "DROP DATABASE $_") for keys %ways, qw(in_parts copied unused called shop);
$standby->stop;
my $upgraded = PostgreSQL::Test::Cluster->new('upgraded');
$upgraded->init(extra => [qw(--encoding=UTF8 --locale=C)]);
my $programs = $upgraded->config_data('--bindir');
my $checkout = getcwd();
chdir PostgreSQL::Test::Utils::tempdir() or BAIL_OUT("no directory for pg_upgrade: $!");
command_ok(
    [   qw(pg_upgrade --no-sync), "--old-bindir=$programs", "--new-bindir=$programs",
        '--old-datadir=' . $standby->data_dir, '--new-datadir=' . $upgraded->data_dir, '--socketdir=' . $upgraded->host
    ],
    'pg_upgrade'
);
chdir $checkout or BAIL_OUT("no way back: $!");
$upgraded->start;
is(cause_in($upgraded, 'swept'), 'active',    'it leaves an active database active');
is(cause_in($upgraded, 'idle'),  'recovered', 'and an inactive one inactive');

done_testing();
