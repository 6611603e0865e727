# Measures of the extension alone. Each returns rows of [measure, figures, result, target, met].
package Bench::Database;

use strict;
use warnings;

use Bench::Tools qw(:all);
use List::Util   qw(max);
use Time::HiRes  qw(sleep);

my %batched = (clients => 4, batch => 100);

# The races against hand-written SQL are close, and their rounds are short.
my $close_race = 3;

# Each round runs our calls of either kind, each right after its hand-written rival.
sub race {
    my ($rounds, $our_script, %run) = @_;
    return in_turn($close_race * $rounds, sub {
        my %m;
        @m{qw(hand hand_wal)}         = run_sagas(fresh_database('handwritten'), 'workload',             %run);
        @m{qw(ours our_wal)}          = run_sagas(fresh_database('saga_ext'),    $our_script,            %run);
        @m{qw(exchange exchange_wal)} = run_sagas(fresh_database('saga_ext'),    'exchange',             %run);
        ($m{hand_exchange})           = run_sagas(fresh_database('handwritten'), 'handwritten_exchange', %run);
        return (%m, ratio => $m{ours} / $m{hand}, gain => $m{exchange} / $m{hand}, even => $m{exchange} / $m{hand_exchange});
    });
}

sub race_rows {
    my ($m, $calls, $how, $ratio, $gain) = @_;
    my $times = sub { sprintf '%.2f times (%.2f to %.2f)', @{$m}{ $_[0], "least_$_[0]", "most_$_[0]" } };
    return (
        [ "$calls, $how", sprintf('%.0f sagas/s; hand-written %.0f', @{$m}{qw(ours hand)}), $times->('ratio'), "at least $ratio", $m->{ratio} >= $ratio ],
        [ "`saga_exchange`, $how", sprintf('%.0f sagas/s', $m->{exchange}), $times->('gain'), "at least $gain", $m->{gain} >= $gain ],
        [ 'The same, against a hand-written exchange', sprintf('hand-written %.0f sagas/s', $m->{hand_exchange}), $times->('even'), 'at least 1', $m->{even} >= 1 ]);
}

sub batches {
    my ($rounds, $seconds) = @_;
    my %m = race($rounds, 'many', %batched, seconds => $seconds);
    return (
        race_rows(\%m, '`_many` calls', 'batches of 100', 1.7, 2.3),
        [ 'WAL a saga, `_many` calls', sprintf('hand-written %.1f kB', $m{hand_wal} / 1000), sprintf('%.1f kB', $m{our_wal} / 1000), 'at most 6', $m{our_wal} <= 6000 ],
        [ 'WAL a saga, `saga_exchange`', 'in batches', sprintf('%.2f kB', $m{exchange_wal} / 1000), 'at most 4.5', $m{exchange_wal} <= 4500 ]);
}

sub single {
    my ($rounds, $seconds) = @_;
    my %m = race($rounds, 'workload', clients => 8, batch => 1, seconds => $seconds);
    return race_rows(\%m, 'Single calls', 'one saga a commit', 1.1, 1.5);
}

# Returns the rate over the whole run, and over its last twelfth.
sub rates_under_snapshot {
    my (%run)    = @_;
    my $ending   = $run{seconds} / 12;
    my $database = fresh_database('saga_ext');
    my $analyst  = background([ 'psql', '-X', '-d', $database, '-c', 'BEGIN ISOLATION LEVEL REPEATABLE READ',
        '-c', "SELECT pg_sleep($run{seconds} + 60)" ]);
    sleep 0.1 until sql($database, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
    my ($rate) = run_sagas($database, 'many', %run);
    my $at_end = sql($database, qq{SELECT count(*) / $ending FROM saga_instances
        WHERE finished_at > (SELECT max(finished_at) - interval '$ending s' FROM saga_instances)});
    stop('INT', $analyst);
    return ($rate, $at_end);
}

sub snapshot {
    my ($rounds, $seconds) = @_;
    my %run = (%batched, seconds => 12 * $seconds);
    my %m   = in_turn($rounds, sub {
        my ($free) = run_sagas(fresh_database('saga_ext'), 'many', %run);
        my ($held, $at_end) = rates_under_snapshot(%run);
        return (free => $free, held => $held, at_end => $at_end, percent => 100 * $held / $free);
    });
    return [ "With a REPEATABLE READ snapshot open for $run{seconds} s",
        sprintf('%.0f sagas/s, and %.0f in the last %d s; without it %.0f', @m{qw(held at_end)}, $seconds, $m{free}),
        sprintf('%.0f%% (%.0f to %.0f)', @m{qw(percent least_percent most_percent)}), 'at least 85%', $m{percent} >= 85 ];
}

sub define_sale {
    my ($database) = @_;
    return define($database, 'sale', { steps => [
        { name => 'stock',   hold    => '$.input.items' },    ## no critic (RequireInterpolationOfMetachars)
        { name => 'payment', queue   => 'bench', undo => 'refund' },
        { name => 'keep',    confirm => 'stock' } ] });
}

sub sale_rate {
    my ($skus, $seconds) = @_;
    my $database = fresh_database('saga_ext');
    define_sale($database);
    sql($database, "SELECT count(saga_restock('SKU-' || i, 1000000)) FROM generate_series(1, $skus) i");
    pgbench($database, 'flash_sale', clients => 32, seconds => $seconds, skus => $skus);
    return sql($database, 'SELECT sum(reserved) FROM saga_stock') / $seconds;
}

sub flash_sale {
    my ($rounds, $seconds) = @_;
    my %m = in_turn($rounds, sub {
        my ($spread, $hot) = map { sale_rate($_, $seconds) } 10_000, 1;
        return (spread => $spread, hot => $hot, share => $hot / $spread);
    });
    return [ '32 buyers of one SKU', sprintf('%.0f orders/s; over 10,000 SKUs %.0f', @m{qw(hot spread)}),
        sprintf('%.0f%%', 100 * $m{share}), 'at least 50%', $m{share} >= 0.5 ];
}

# The first vacuum lets the waiting sagas fill the gap on each page of copies, as autovacuum would while a table grows.
sub fill_large_database {
    my $database = fresh_database('saga_ext', 'large');
    define($database, 'deposit', { deadline => '30 days', steps => [ { name => 'deposit', wait => '7 days' } ] });
    sql($database, q{CALL time_sagas_ms('bench', 1, order_input(), NULL)},
        'SELECT clone_saga(saga_id, 1999999) FROM saga_instances', 'VACUUM saga.saga',
        q{SELECT count(*) FROM generate_series(1, 20) i, start_sagas('deposit', 10000 + 0 * i)},
        'VACUUM ANALYZE', 'CHECKPOINT');
    return $database;
}

sub large {
    my ($rounds, $seconds) = @_;
    my $large = fill_large_database();
    my %m     = in_turn($rounds, sub {
        my %run         = (%batched, seconds => $seconds);
        my $empty       = fresh_database('saga_ext');
        my @sweeps      = map { sql($_, 'CALL idle_sweep_us(NULL)') } $empty, $large;
        my ($small)     = run_sagas($empty, 'many', %run);
        sql($large, 'CHECKPOINT');
        my ($big) = run_sagas($large, 'many', %run);
        return (small => $small, big => $big, share => $big / $small, small_sweep => $sweeps[0], big_sweep => $sweeps[1]);
    });
    sql('postgres', "DROP DATABASE $large (FORCE)");
    my $sweep_ratio = $m{big_sweep} / $m{small_sweep};
    return (
        [ '2 million finished and 200,000 waiting sagas', sprintf('%.0f sagas/s; empty %.0f', @m{qw(big small)}),
            sprintf('%.0f%%', 100 * $m{share}), 'at least 80%', $m{share} >= 0.8 ],
        [ 'An idle sweep there', sprintf('%.0f microseconds; empty %.0f', @m{qw(big_sweep small_sweep)}),
            sprintf('%.2f times', $sweep_ratio), 'the same, within a quarter', $sweep_ratio <= 1.25 ]);
}

sub step_micros {
    my ($steps)  = @_;
    my $database = fresh_database('saga_ext');
    my $sagas    = 20_000 / $steps;
    define($database, 'long', { steps => [ map { { name => "step$_", queue => 'bench', undo => 'undo' } } 1 .. $steps ] });
    return 1000 * sql($database, "CALL time_sagas_ms('long', $sagas, '{}', NULL)") / 20_000;
}

sub line_micros {
    my ($lines)  = @_;
    my $database = fresh_database('saga_ext');
    my $items    = join q{,}, map { qq({"sku": "SKU-$_", "quantity": 1}) } 1 .. $lines;
    define_sale($database);
    sql($database, "SELECT count(saga_restock('SKU-' || i, 1000)) FROM generate_series(1, $lines) i");
    return 1000 * sql($database, qq(CALL time_sagas_ms('sale', 50, '{"items": [$items]}', NULL))) / (50 * $lines);
}

sub sizes {
    my ($rounds) = @_;
    my %m = in_turn($rounds, sub {
        return ((map { ("steps$_" => step_micros($_)) } 20, 200), (map { ("lines$_" => line_micros($_)) } 100, 1000));
    });
    my ($steps, $lines) = ($m{steps200} / $m{steps20}, $m{lines1000} / $m{lines100});
    return (
        [ 'A step, of 200 against 20', sprintf('%.0f microseconds; %.0f', @m{qw(steps200 steps20)}), sprintf('%.2f times', $steps), 'at most 2', $steps <= 2 ],
        [ 'A line, of 1,000 against 100', sprintf('%.0f microseconds; %.0f', @m{qw(lines1000 lines100)}), sprintf('%.2f times', $lines), 'at most 2', $lines <= 2 ]);
}

# Levelling off means that the last three tenths of the run add less than a tenth to the size.
# The ids of purged sagas are kept for good, so they are counted apart.
sub purging {
    my (undef, $seconds) = @_;
    my $tenth    = 6 * $seconds;
    my $length   = 10 * $tenth;
    my $database = fresh_database('saga_ext');
    my $report   = temp_file(q{});
    my $sweep    = start_sweep($database);
    my @loads    = (
        background([ qw(pgbench -n -M prepared -f bench/many.pgbench -D batch=100 -c 2 -R 20 -T), $length, $database ], "$report"),
        background([ 'psql', '-X', '-d', $database, '-c', "CALL purge_for('$length s', '10 s')" ]));
    my @megabytes;
    for (1 .. 10) {
        sleep $tenth;
        push @megabytes, sql($database, q{SELECT sum(pg_total_relation_size(oid)) / 1e6 FROM pg_class
            WHERE relnamespace = 'saga'::regnamespace AND relkind = 'r' AND relname <> 'purged_id'});
    }
    for my $pid (@loads) {
        waitpid $pid, 0;
        die "the load or the purge failed\n" if $?;
    }
    stop('INT', $sweep);
    my ($passes) = slurp($report) =~ /actually processed: (\d+)/;
    my $id_bytes = sql($database, q{SELECT pg_total_relation_size('saga.purged_id') / count(*) FROM saga.purged_id});
    my $growth = max(@megabytes[ 7 .. 9 ]) / max(@megabytes[ 0 .. 6 ]) - 1;
    return [ sprintf('%d s at %.0f sagas/s with purging', $length, 100 * $passes / $length),
        'MB at each tenth: ' . join(', ', map { sprintf '%.0f', $_ } @megabytes) . "; and $id_bytes bytes a purged id",
        sprintf('%+.0f%% in the last three', 100 * $growth), 'levels off', $growth < 0.1 ];
}

1;
