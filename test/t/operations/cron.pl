# saga_schedule() against the real pg_cron.  It starts jobs on the minute, so this waits for
# one minute to begin and for the next: the handover between two runs must leave no gap.
use strict;
use warnings;

# Waiting for the minute must leave as much patience as other tests have.
BEGIN { $ENV{PG_TEST_TIMEOUT_DEFAULT} //= 180 }

use List::Util qw(max);
use Saga::Test qw(:all);
use Test::More;
use Time::HiRes qw(sleep time);

# The SQLSTATE and the text of the error that the SQL raises.
sub error_of {
    my ($node, $database, $sql) = @_;
    my (undef, undef, $error) = $node->psql($database, $sql, extra_params => [qw(-v VERBOSITY=verbose)]);
    return $error;
}

# The script that an error's hint asks for.
sub script_in {
    my ($error) = @_;
    return $error =~ /^HINT: [^\n]* as a superuser:\n(.*?)^CONTEXT:/ms ? $1 : BAIL_OUT("no script in: $error");
}

my $bare = start_node('bare', conf => "cron.database_name = 'postgres'");
like(
    error_of($bare, 'postgres', 'SELECT saga_schedule()'),
    qr/55000: pg_cron is not loaded.*shared_preload_libraries.*saga_sweep_loop/s,
    'without pg_cron the extension installs, and saga_schedule says what is missing'
);
$bare->append_conf('postgresql.conf', "shared_preload_libraries = 'pg_cron'");
$bare->restart;
like(
    error_of($bare, 'postgres', 'SELECT saga_schedule()'),
    qr/55000: .*Run CREATE EXTENSION pg_cron/s,
    'with the library loaded, it asks for CREATE EXTENSION'
);
$bare->stop;

my $node = start_node('main', cron => 1);
like(error_of($node, 'postgres', "SELECT saga_schedule('-1 day')"), qr/22023: retention must be positive/,
    'a negative retention is refused');

# Beside pg_cron, as a role that is no superuser.
$node->safe_psql('postgres', q{
    CREATE ROLE sweeper LOGIN;
    SELECT saga_grant('sweeper', 'admin');
    GRANT USAGE ON SCHEMA cron TO sweeper});
my $job_kinds = q{SELECT string_agg(split_part(jobname, ' ', 2), ' ' ORDER BY jobname) FROM cron.job};
sub as_sweeper {
    my ($sql) = @_;
    return $node->safe_psql('postgres', "SET SESSION AUTHORIZATION sweeper; $sql");
}
as_sweeper('SELECT saga_schedule(); SELECT saga_schedule()');
is(as_sweeper($job_kinds), 'sweep trim', 'scheduling twice makes one set of jobs, and none that purges');
as_sweeper("SELECT saga_schedule('30 days')");
is(as_sweeper($job_kinds), 'purge sweep trim', 'a retention adds the purge');
as_sweeper('SELECT saga_schedule()');
is(as_sweeper($job_kinds), 'sweep trim', 'and leaving it out removes the purge');
as_sweeper("SELECT saga_schedule('30 days')");

$node->safe_psql('postgres', "SELECT saga_schedule('1 year')");
is($node->safe_psql('postgres', q{SELECT count(*), count(*) FILTER (WHERE username = 'sweeper' OR command ~ '30 days') FROM cron.job}),
    '3|0', q{a superuser's call replaces another role's jobs, so that the old retention purges no more});
$node->safe_psql('postgres', "SELECT saga_unschedule(); ALTER DATABASE postgres SET statement_timeout = '30 s'");
like(error_of($node, 'postgres', 'BEGIN; SELECT saga_schedule(); ROLLBACK'), qr/WARNING: .*statement_timeout of 30000 ms/,
    'a timeout that would end each sweep early gets a warning');
$node->safe_psql('postgres', 'ALTER DATABASE postgres RESET statement_timeout');
is(error_of($node, 'postgres', 'BEGIN; SELECT saga_schedule(); ROLLBACK'), q{}, 'and without one there is none');
as_sweeper("SELECT saga_schedule('30 days')");

# In another database, whose name needs quotes and is too long for a job's, and in a schema of its own.
my $other = q{주문 shop's database, with a name that takes 60 bytes or so};
$node->safe_psql('postgres', qq{CREATE DATABASE "$other"});
$node->safe_psql($other, q{CREATE SCHEMA "Saga API"; CREATE EXTENSION saga_ext SCHEMA "Saga API"});
$node->safe_psql($other, qq{ALTER DATABASE "$other" SET search_path = "Saga API"});
my $refusal = error_of($node, $other, "SELECT saga_schedule('30 days')");
like($refusal, qr/55000: .*pg_cron keeps its jobs in database "postgres"/s, 'elsewhere, it names the database');
$node->safe_psql('postgres', script_in($refusal));

my @databases = ('postgres', $other);
for my $database (@databases) {
    $node->safe_psql($database, q{
        SELECT saga_define('brief', '{"steps": [{"name": "approval", "wait": "200 ms"}]}');
        SELECT saga_start('brief', 'recent');
        SET saga.time_shift = '-31 days';
        SELECT saga_start('brief', 'old-' || n), saga_cancel('old-' || n) FROM generate_series(1, 2500) n});
}

# Fill the log, with a stranger's job too, and bring the slower jobs forward.
$node->safe_psql('postgres', q{
    SELECT cron.schedule('not ours', '0 0 29 2 *', 'SELECT 1');
    INSERT INTO cron.job_run_details (jobid, username, status)
    SELECT jobid, username, 'filler' FROM cron.job, generate_series(1, 3000) WHERE jobname !~ 'purge|trim';
    SELECT cron.alter_job(jobid, '* * * * *') FROM cron.job WHERE jobname ~ 'purge|trim'});

for my $database (@databases) {
    eventually_is($node, 'SELECT count(*), max(saga_id), min(reason) FROM saga_instances',
        '1|recent|approval_timed_out', 'the sweep times a saga out, and the purge takes only old ones', $database);
}
eventually_is($node, q{
    SELECT count(*) FILTER (WHERE jobname = 'not ours'), count(*) FILTER (WHERE jobname <> 'not ours') BETWEEN 3100 AND 3200
    FROM cron.job_run_details JOIN cron.job USING (jobid) WHERE status = 'filler'},
    '3000|t', 'the log is trimmed to 1,600 runs a database, for our jobs only');

# Keep timeouts falling due until each sweep's second run has taken over from its first.
my $first_runs_ended = q{
    SELECT count(DISTINCT jobid) = 2 FROM cron.job_run_details JOIN cron.job USING (jobid)
    WHERE jobname ~ 'sweep' AND status = 'succeeded' AND end_time < now() - interval '2 seconds'};
my ($started, $slowest_round) = (0, 0);
poll('the first sweeps to end', sub {
    my $began = time;
    $started++;
    $node->safe_psql($_, "SELECT saga_start('brief', 'timed-$started')") for @databases;
    sleep 0.4;
    my $have_ended = $node->safe_psql('postgres', $first_runs_ended) eq 't';
    $slowest_round = max($slowest_round, time - $began - 0.4);
    return $have_ended;
});
for my $database (@databases) {
    eventually_is($node, "SELECT count(*) FROM saga_instances WHERE saga_id ~ '^timed' AND status = 'CANCELLED'",
        $started, 'every timeout is noticed', $database);
    my $slowest = $node->safe_psql($database, q{
        SELECT extract(epoch FROM max(finished_at - started_at)) - 0.2 FROM saga_instances WHERE saga_id ~ '^timed'});

    # What held up our own three queries, a few milliseconds on an idle machine, may hold up a sweep too.
    cmp_ok($slowest, '<', 3 + $slowest_round, "within about two seconds, across the handover too (at worst $slowest)");
}
is($node->safe_psql('postgres', "SELECT return_message FROM cron.job_run_details WHERE status = 'failed'"),
    q{}, 'no run failed');

as_sweeper('SELECT saga_unschedule(); SELECT saga_unschedule()');
$node->safe_psql('postgres', script_in(error_of($node, $other, 'SELECT saga_unschedule()')));
is($node->safe_psql('postgres', 'SELECT jobname FROM cron.job'), 'not ours', 'unscheduling leaves only the stranger');
is($node->safe_psql('postgres', 'SELECT count(*) FROM cron.job_run_details'), 3000, 'and its log');
eventually_is($node, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'CALL %saga_sweep_loop%'",
    0, 'and ends the running sweeps');

done_testing;
