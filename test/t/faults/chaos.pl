# Orders and carts on scarce stock are cancelled, amended and migrated, while workers, backends and servers are killed
# and standbys promoted.
# Stripe and Toss lose every webhook, and some of their payments are refunded or charged behind the saga's back.
# Then the providers' ledger is reconciled.  CHAOS_SEED decides the kills, the orders and the providers' faults,
# though not their timing; CHAOS_SAGAS, CHAOS_KILLS and CHAOS_FAILOVERS set the least that must happen.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Meddler;
use Saga::Test::Sandbox;
use Test::More;
use Time::HiRes qw(sleep time);

my $seed        = $ENV{CHAOS_SEED}      // 1;
my $least_sagas = $ENV{CHAOS_SAGAS}     // 1500;
my $least_kills = $ENV{CHAOS_KILLS}     // 9;
my $failovers   = $ENV{CHAOS_FAILOVERS} // 1;
my $began       = time;

my $sandbox = Saga::Test::Sandbox->start('--seed', $seed);
$sandbox->fault(rate => 0.01, ms => 3000, fault => $_) for qw(drop_request drop_reply error error_after delay delay_request);
$sandbox->fault(rate => 0.04, fault => 'decline', service => $_) for qw(payment shipping);
$sandbox->fault(rate => 0.25, fault => 'decline', action => 'first_carrier');
$sandbox->fault(rate => 0.01, fault => 'pending', ms => 1500);

my $primary = start_node('server0', cron => 1, allows_streaming => 1,
    conf => "restart_after_crash = on\nshared_buffers = 128MB\nmax_connections = 50\nmax_wal_size = 256MB\n"
        . "wal_keep_size = 512MB\nlog_min_error_statement = panic\nwal_retrieve_retry_interval = 100ms");
$primary->safe_psql('postgres', slurp_file("test/chaos/$_.sql")) for qw(shop carts payments);
my $meddler = Saga::Test::Meddler->new($sandbox, \&ask);

# Workers know every server from the start, as they would a cluster's.
my @servers = ($primary, map { PostgreSQL::Test::Cluster->new("server$_") } 1 .. $failovers + 1);
my @spare   = @servers[ 1 .. $#servers ];
my $cluster = sprintf 'host=%s port=%s dbname=postgres target_session_attrs=read-write application_name=chaos',
    join(q{,}, map { $_->host } @servers), join(q{,}, map { $_->port } @servers);

sub new_standby {
    my $standby = shift @spare;
    $primary->backup('base');
    $standby->init_from_backup($primary, 'base', has_streaming => 1);
    $standby->start;
    eventually_is($primary, 'SELECT state FROM pg_stat_replication', 'streaming', $standby->name . ' follows');
    return $standby;
}

my $standby = new_standby();
$_->append_conf('postgresql.conf', q{synchronous_standby_names = '*'}) for $primary, $standby;
$_->reload for $primary, $standby;
eventually_is($primary, 'SELECT sync_state FROM pg_stat_replication', 'sync', 'replication is synchronous');

my %services = (payments => 'payment', shipping => 'shipping', mail => 'mail');
my $configuration = temp_file(join q{}, "[worker]\nlog_level = error\n[database]\nconninfo = $cluster\n",
    $meddler->queues, map { "[queue $_]\nurl = ${\ $sandbox->url}/$services{$_}\nconcurrency = 64\n" } sort keys %services);

my ($buyer_runs, $sagas) = (0, 0);

# They slow down once there are enough orders, or a busy machine, whose kills take longer, would get more to do.
sub buyers {
    my ($script, $clients, $rate) = @_;
    $rate /= 5 if $sagas >= $least_sagas;
    return [ qw(pgbench -n -T 3600 --max-tries 5), '-f', "test/chaos/$script.pgbench", '-c', $clients, '-R', $rate,
        '--random-seed', $seed * 1000 + $buyer_runs++, "${cluster}_buyer" ];
}

my %commands = (
    (map { ("worker$_" => sub { [ 'saga-worker', $configuration ] }) } 1 .. 3),
    buyers  => sub { buyers('buyers',  4, 50) },
    changes => sub { buyers('changes', 2, 150) },
    # After a crash, pg_cron starts its job only at the next minute.
    sweeper => sub { [ 'psql', '-X', '-d', $cluster, '-c', q{CALL saga_sweep_loop('1 hour')} ] },
);
my %running;

sub restart_programs {
    for my $name (sort keys %commands) {
        $running{$name} = start_program($commands{$name}->()) if !$running{$name} || !$running{$name}->is_running;
    }
    return;
}

sub ask {
    my ($query) = @_;
    my $answer;
    poll('the server', sub { $primary->psql('postgres', $query, stdout => \$answer, stderr => \my $ignored) == 0 });
    return $answer;
}

# A killed worker's would last for minutes. A live one must give way to whoever claims next.
sub end_reconciliation_leases {
    return ask('UPDATE saga.reconciliation SET leased_until = now() WHERE run IS NOT NULL');
}

# The postmaster then ends every other backend, and goes through crash recovery.
sub kill_backend {
    my ($draw) = @_;
    my @pids = split /\n/, poll('a client', sub {
        ask(q{SELECT pid FROM pg_stat_activity WHERE application_name IN ('chaos', 'chaos_buyer')});
    });
    my $log_end = -s $primary->logfile;
    return 0 if !kill 'KILL', $pids[ $draw * @pids ];
    $primary->wait_for_log(qr/ready to accept connections/, $log_end);
    return 1;
}

sub fail_over {
    $primary->stop('immediate');
    $standby->promote;
    $primary = $standby;
    $standby = new_standby();
    ask('UPDATE cron.job SET nodeport = ' . $primary->port);
    return 1;
}

my @kills = (
    [ worker  => sub { $running{ 'worker' . (1 + int 3 * shift) }->kill9 == 137 } ],
    [ backend => \&kill_backend ],
    [ worker  => sub { $running{ 'worker' . (1 + int 3 * shift) }->kill9 == 137 } ],
    [ server  => sub { crash_node($primary); 1 } ],
);

# The test modules draw from rand() too, so the plan has a generator of its own.
my $state = $seed;
sub draw { return ($state = ($state * 1_103_515_245 + 12_345) % 2**31) / 2**31 }

my ($kills, %done) = (0, failover => 0);
my $pause = 2 * $least_sagas / 500 / $least_kills;
while ($sagas < $least_sagas || $kills < $least_kills || $done{failover} < $failovers) {
    restart_programs();
    end_reconciliation_leases();
    $meddler->meddle;
    $meddler->place_orders;
    sleep 0.4 + $pause * draw();
    my $progress = $kills / $least_kills;
    my ($kind, $kill) =
        $done{failover} < $failovers && $progress >= ($done{failover} + 1) / ($failovers + 1)
        ? (failover => \&fail_over)
        : @{ $kills[ ($kills - $done{failover}) % @kills ] };
    if ($kill->(draw())) {
        $kills++;
        $done{$kind}++;
    }
    $sagas = ask('SELECT count(*) FROM orders');
}

delete @commands{qw(buyers changes)};
$_->kill9 for @running{qw(buyers changes)};
eventually_is($primary, q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'chaos_buyer'}, 0, 'the buyers have left');

# A parent waits for a child that is in review.
sub await_endings {
    return poll('the sagas to end', sub {
        restart_programs();
        $meddler->meddle == 0 && ask(<<~'SQL') == 0;
            WITH open AS (SELECT split_part(saga_id, '~>', 1) AS root, status FROM saga_instances WHERE NOT finished)
            SELECT count(*) FROM open WHERE root NOT IN (SELECT root FROM open WHERE status = 'NEEDS_REVIEW')
            SQL
    });
}
await_endings();

# The first run to finish may have begun before the last plant. A late charge that is found then needs its refund.
# Each run reads every payment of the last ten minutes, which takes minutes through the faults.
$sandbox->control(DELETE => '/faults');
end_reconciliation_leases();
for my $run (1, 2) {
    my $since = ask('SELECT now()');
    poll('reconciliation', sub { ask("SELECT bool_and(coalesce(reconciled_at > '$since', false)) FROM saga.reconciliation") eq 't' });
}
await_endings();
$_->stop for grep { $_->is_running } @running{qw(worker1 worker2 worker3)};

# A request that the sandbox is still holding back must get its chance to do harm.
$sandbox->control(POST => '/clock', { ms => 10_000 });
my $ledger = temp_file(q{});
system_or_bail('curl', '--silent', '--fail', '--noproxy', q{*}, '--output', $ledger, $sandbox->url . '/ledger');
my $reconcile = slurp_file('test/chaos/reconcile.sql');
$primary->safe_psql('postgres', <<~"SQL");
    CREATE TABLE entries AS SELECT * FROM json_to_recordset(pg_read_file('$ledger')::json)
        AS (saga_id text, provider text, service text, change int, amount bigint, action text, details jsonb);
    $reconcile
    SQL

is($_->{offenders}, 0, $_->{name}) for @{ query_json($primary, 'TABLE offences') };
my $happenings = query_json($primary, 'TABLE happenings');
cmp_ok($_->{times}, '>', 0, "some sagas $_->{name}") for @{$happenings};
for my $server (@servers) {
    my @faults = slurp_file($server->logfile) =~ /^.*(?:terminated by signal (?!9)|PANIC|deadlock detected|a locked row).*/mg;
    is(join("\n", @faults), q{}, $server->name . ' met no fault of its own');
}

# The engine writes rows and index entries itself.
$primary->safe_psql('postgres', slurp_file('test/chaos/amcheck.sql'));
$primary->wait_for_catchup($standby);
is($_->safe_psql('postgres', 'SELECT damage()'), q{}, 'amcheck finds no damage on ' . $_->name) for $primary, $standby;
like($primary->safe_psql('postgres', <<~'SQL'), qr/lacks matching index tuple within index "history_pkey"/, 'it can fail: amcheck');
    BEGIN;
    UPDATE pg_index SET indisready = false WHERE indexrelid = 'saga.history_pkey'::regclass;
    ALTER TABLE saga.history RESET (fillfactor);
    SELECT saga_assign(min(saga_id), 'nobody') FROM saga_instances \gset
    UPDATE pg_index SET indisready = true WHERE indexrelid = 'saga.history_pkey'::regclass;
    SELECT damage();
    ROLLBACK;
    SQL

diag sprintf 'seed %d, %.0f s: %d orders and %d carts (%s; %d in review); %d kills (%s); %d sweeps started by pg_cron', $seed, time - $began,
    ask('SELECT count(*) FROM endings'), ask('SELECT count(*) FROM carts'), join(', ', map { "$_->{times} $_->{name}" } @{$happenings}),
    ask(q{SELECT count(*) FROM endings WHERE status = 'NEEDS_REVIEW'}), $kills,
    join(', ', map { "$done{$_} $_" } sort keys %done),
    ask(q{SELECT count(*) FROM cron.job_run_details WHERE command LIKE '%sweep_loop%' AND job_pid IS NOT NULL});

$primary->safe_psql('postgres', slurp_file('test/chaos/plants.sql'));
for my $check (@{ query_json($primary, 'SELECT name, harm FROM offences LEFT JOIN plants USING (name)') }) {
    is($primary->safe_psql('postgres', <<~"SQL"), 't', "it can fail: $check->{name}");
        BEGIN;
        ${\ ($check->{harm} // q{})};
        DROP TABLE ledger, endings, cart_entries, parcels, cart_endings, payments, units CASCADE;
        $reconcile
        SELECT offenders > 0 FROM offences WHERE name = ${\ literal($check->{name})};
        ROLLBACK;
        SQL
}

done_testing();
