# Measures through saga-worker and the HTTP sandbox, against DBOS. Rows are as in Bench::Database.
package Bench::Worker;

use strict;
use warnings;

use Bench::Tools qw(:all);
use List::Util   qw(sum);
use POSIX        qw(sysconf _SC_CLK_TCK);
use Time::HiRes  qw(sleep time);

my $patience_seconds = 300;

sub await {
    my ($what, $check, $pause_seconds) = @_;
    my $deadline = time + $patience_seconds;
    until ($check->()) {
        die "timed out waiting for $what\n" if time > $deadline;
        sleep($pause_seconds // 0.2);
    }
    return;
}

# Calls $work with a fresh database and the pid of a worker that serves it. $concurrency is that of
# the queue bench, or a hash of those of queues that are named after the sandbox's services.
sub with_worker {
    my ($concurrency, $faults, $work) = @_;
    my $database = fresh_database('saga_ext');
    my ($rules, $address, $log) = map { temp_file($_) } $faults, q{}, q{};
    my $sandbox = background([ 'build/saga-sandbox', '--faults', "$rules" ], "$address");
    await('the sandbox', sub { slurp($address) =~ /\n/ });
    my ($url) = slurp($address) =~ /^(\S+)/;

    my @queues = ref $concurrency ? map { [ $_, $_, $concurrency->{$_} ] } keys %{$concurrency} : [ 'bench', 'payment', $concurrency ];
    my $configuration = temp_file("[worker]\nlog_level = warn\n[database]\nconninfo = host=127.0.0.1 dbname=$database\n"
            . join q{}, map { "[queue $_->[0]]\nurl = $url/$_->[1]\nconcurrency = $_->[2]\n" } @queues);
    my $worker = background([ 'build/saga-worker', "$configuration" ], "$log");
    my $sweep  = start_sweep($database);
    my @result = $work->($database, $worker, $url);
    stop('INT',  $sweep);
    stop('KILL', $worker, $sandbox);
    return wantarray ? @result : $result[0];
}

sub dbos {
    my (@arguments) = @_;
    if (!-d 'build/dbos/node_modules') {
        capture(qw(cp -r bench/dbos build/));
        capture(qw(npm install --prefix build/dbos --ignore-scripts --no-audit --no-fund));
    }
    my $url = "postgresql://$ENV{PGUSER}\@127.0.0.1:$ENV{PGPORT}/" . fresh_database('empty');
    return capture('node', '--no-deprecation', 'build/dbos/bench.mjs', $url, @arguments);
}

# From the first start to the last completion. Each look starts a session, which takes CPU from the sagas.
sub worker_rate {
    my ($database, $batches) = @_;
    sql($database, "CALL start_in_batches('bench', $batches)");
    await('the sagas', sub { !sql($database, 'SELECT count(*) FROM (SELECT FROM saga.saga WHERE wake_at IS NOT NULL LIMIT 1) s') }, 2);
    return sql($database, q{SELECT count(*) FILTER (WHERE status = 'COMPLETED')
        / extract(epoch FROM max(finished_at) - min(started_at)) FROM saga_instances});
}

sub throughput {
    my ($rounds, $seconds) = @_;
    my %m = in_turn($rounds, sub {
        my ($dbos) = dbos($seconds, 'queue-batch', 500) =~ /([\d.]+)\z/;
        my $ours = with_worker(200, '[]', sub { worker_rate($_[0], 25 * $seconds) });
        return (dbos => $dbos, ours => $ours, ratio => $ours / $dbos);
    });
    return [ 'Through saga-worker and HTTP', sprintf('%.0f sagas/s; DBOS in process %.0f', @m{qw(ours dbos)}),
        sprintf('%.1f times', $m{ratio}), 'at least 14', $m{ratio} >= 14 ];
}

sub cpu_seconds {
    my (@pids) = @_;
    return sum(map { (split q{ }, slurp("/proc/$_/stat") =~ s/.*\) //sr)[ 11, 12 ] } @pids) / sysconf(_SC_CLK_TCK);
}

sub idle_share {
    my ($database, $worker, $seconds) = @_;
    my @pids = ($worker, split /\n/, sql($database, q{SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND application_name <> 'psql'}));
    my $before = cpu_seconds(@pids);
    sleep $seconds;
    return (cpu_seconds(@pids) - $before) / $seconds;
}

sub latency {
    my ($rounds, $seconds) = @_;
    my %m = in_turn($rounds, sub {
        my ($dbos) = dbos($seconds / 2, 'direct', 1) =~ /p50_ms=([\d.]+)/;
        return (dbos => $dbos, ours => scalar with_worker(32, '[]', sub { sql($_[0], 'CALL median_latency_ms(150, NULL)') }));
    });
    my $idle = with_worker(32, '[]', sub { sleep 2; idle_share(@_[ 0, 1 ], $seconds) });
    return (
        [ 'One saga on an idle system, median', sprintf('DBOS direct %.1f ms', $m{dbos}), sprintf('%.1f ms', $m{ours}), 'no higher', $m{ours} <= $m{dbos} ],
        [ 'An idle worker', 'with its database sessions', sprintf('%.1f%% of a core', 100 * $idle), 'under 1%', $idle < 0.01 ]);
}

sub peak_megabytes {
    my ($database, $worker, $url) = @_;
    sql($database, q{CALL start_in_batches('bench', 10)});
    await('1,000 calls', sub { (() = capture('curl', '-s', "$url/requests") =~ /"seq"/g) >= 1000 });
    my ($kilobytes) = slurp("/proc/$worker/status") =~ /VmHWM:\s*(\d+)/;
    return $kilobytes / 1024;
}

sub memory {
    my $megabytes = with_worker(1000, '[{"fault": "delay", "ms": 25000, "times": 0}]', \&peak_megabytes);
    return [ 'The worker with 1,000 calls in flight', 'peak resident', sprintf('%.0f MB', $megabytes), 'at most 100', $megabytes <= 100 ];
}

1;
