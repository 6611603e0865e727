# A dump taken with sagas in every state restores without a complaint, and they finish.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Test::More;

my $source = start_node('source', cron => 1);
my $target = start_node('target', cron => 1, extension => 0);

sub run_file {
    my ($node, $database, $name) = @_;
    return $node->safe_psql($database, slurp_file("test/upgrade/$name.sql"));
}

sub dump_source {
    my (@options) = @_;
    my $path = PostgreSQL::Test::Utils::tempdir() . '/dump';
    $source->command_ok([ 'pg_dump', @options, '--file', $path, 'postgres' ], "pg_dump @options");
    return $path;
}

sub check_restore {
    my ($database, $before, @command) = @_;
    $target->command_checks_all(\@command, 0, [], [qr/\A\z/], "$database: the restore");
    is(run_file($target, $database, 'snapshot'), $before, "$database: every row is as it was");
    is($target->safe_psql($database, q{SELECT saga_activate('restored')}), 't', "$database: it is inactive");
    is(run_file($target, $database, 'finish') . "\n",
        slurp_file('test/upgrade/finish.out'), "$database: the sagas finish");
    return;
}

run_file($source, 'postgres', 'fill');
my $before = run_file($source, 'postgres', 'snapshot');

# pg_cron can be restored only into its own database, so this dump goes there with its jobs.
$source->safe_psql('postgres', 'SELECT saga_schedule()');
check_restore('postgres', $before, qw(psql -Xq -v ON_ERROR_STOP=1 --dbname=postgres --file),
    dump_source('--format=plain'));
my $jobs = 'SELECT jobname, schedule, command FROM cron.job ORDER BY 1';
is($target->safe_psql('postgres', $jobs), $source->safe_psql('postgres', $jobs), 'the jobs come along');
$source->safe_psql('postgres', 'SELECT saga_unschedule(); DROP EXTENSION pg_cron');

my $archive = dump_source('--format=custom');
$target->safe_psql('postgres', 'CREATE DATABASE in_parallel; CREATE DATABASE at_once');
check_restore('in_parallel', $before, qw(pg_restore --jobs=3 --dbname=in_parallel),       $archive);
check_restore('at_once',     $before, qw(pg_restore --single-transaction --dbname=at_once), $archive);

done_testing;
