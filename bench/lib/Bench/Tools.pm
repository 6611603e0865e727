# Databases, pgbench and background programs, on the server that the PG* variables name.
package Bench::Tools;

use strict;
use warnings;

use Carp     qw(croak);
use Exporter qw(import);
use File::Temp;
use JSON::PP;
use List::Util  qw(max min);
use POSIX       qw(_exit WNOHANG);
use Time::HiRes qw(time);

our @EXPORT_OK = qw(capture slurp sql fresh_database define pgbench run_sagas start_sweep background stop in_turn temp_file);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

sub capture {
    my (@command) = @_;
    open my $pipe, q{-|}, @command or croak "could not run $command[0]: $!";
    my $output = do { local $/ = undef; <$pipe> };
    close $pipe or croak "$command[0] failed:\n$output";
    chomp $output;
    return $output;
}

sub slurp {
    my ($path) = @_;
    open my $file, '<', $path or croak "could not read $path: $!";
    my $contents = do { local $/ = undef; <$file> };
    close $file;
    return $contents;
}

# The file lasts as long as the returned object, which reads as its path.
sub temp_file {
    my ($contents) = @_;
    my $file = File::Temp->new;
    print {$file} $contents;
    close $file;
    return $file;
}

sub sql {
    my ($database, @statements) = @_;
    return capture(qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $database, map { ('-c', $_) } @statements);
}

sub define {
    my ($database, $name, $definition) = @_;
    return sql($database, "SELECT saga_define('$name', '${\ encode_json($definition)}')");
}

# The system is saga_ext, handwritten or empty.
sub fresh_database {
    my ($system, $database) = @_;
    $database //= 'bench';
    my %setup = (
        saga_ext => [
            'CREATE EXTENSION saga_ext',
            slurp('bench/helpers.sql'),
            "SELECT saga_define('bench', '${\ slurp('bench/bench.json')}')"
        ],
        handwritten => [ slurp('bench/handwritten.sql') ],
        empty       => [],
    );
    sql('postgres', 'SET client_min_messages = error', "DROP DATABASE IF EXISTS $database (FORCE)", "CREATE DATABASE $database");
    sql($database, @{ $setup{$system} }, 'CHECKPOINT');
    return $database;
}

sub has_saga_ext {
    my ($database) = @_;
    return sql($database, q{SELECT count(*) FROM pg_extension WHERE extname = 'saga_ext'});
}

# What pg_cron would run. Returns its pid.
sub start_sweep {
    my ($database) = @_;
    return background([ 'psql', '-X', '-d', $database, '-c', q{CALL saga_sweep_loop('1 hour')} ]);
}

sub pgbench {
    my ($database, $script, %options) = @_;
    my ($clients, $seconds) = delete @options{qw(clients seconds)};
    my @variables = map { ('-D', "$_=$options{$_}") } sort keys %options;
    my $sweep  = has_saga_ext($database) && start_sweep($database);
    my $report = capture(qw(pgbench -n -M prepared -j 2 -f), "bench/$script.pgbench", '-c', $clients, '-T', $seconds, @variables, $database);
    stop('INT', $sweep) if $sweep;

    # pgbench only counts deadlocks and serialization failures.
    croak "transactions failed:\n$report" if $report =~ /failed transactions: [1-9]/;
    return;
}

# Returns finished sagas a second, and the bytes of WAL for each.
sub run_sagas {
    my ($database, $script, %options) = @_;
    my $finished = q{SELECT count(*) FROM saga_instances WHERE status = 'COMPLETED'};
    my $before = sql($database, $finished);
    my $wal    = sql($database, 'SELECT pg_current_wal_lsn()');
    my $began  = time;
    pgbench($database, $script, %options);
    my $elapsed = time - $began;
    my $bytes   = sql($database, "SELECT pg_current_wal_lsn() - '$wal'");
    my $sagas   = sql($database, $finished) - $before;
    return ($sagas / $elapsed, $bytes / $sagas);
}

# Starts a program that dies with this one. Its output goes to the file, if one is given.
sub background {
    my ($command, $output) = @_;
    my $pid = fork // croak "could not fork: $!";
    if ($pid == 0) {
        open STDOUT, '>',  $output // '/dev/null' or _exit(127);
        open STDERR, '>&', \*STDOUT               or _exit(127);
        exec(qw(setpriv --pdeathsig KILL), @{$command}) or _exit(127);
    }
    return $pid;
}

sub stop {
    my ($signal, @pids) = @_;
    croak 'a program in the background ended early' if grep { waitpid $_, WNOHANG } @pids;
    kill $signal, @pids;
    waitpid $_, 0 for @pids;
    return;
}

sub median {
    my (@values) = @_;
    @values = sort { $a <=> $b } @values;
    return ($values[ $#values / 2 ] + $values[ @values / 2 ]) / 2;
}

# Runs a round, which returns named figures, several times over, and returns each figure's median.
# Its extremes come with it, as least_NAME and most_NAME.
sub in_turn {
    my ($rounds, $round) = @_;
    my %samples;
    for (1 .. $rounds) {
        my %figures = $round->();
        push @{ $samples{$_} }, $figures{$_} for keys %figures;
    }
    return map { ($_ => median(@{ $samples{$_} }), "least_$_" => min(@{ $samples{$_} }), "most_$_" => max(@{ $samples{$_} })) }
        keys %samples;
}

1;
