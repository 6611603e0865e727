# Runs every SQL block of docs/views.md as a reader on a standby, and of docs/operations.md on its primary.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $primary = start_node('primary', cron => 1, allows_streaming => 1, conf => 'max_worker_processes = 0');
my $shift   = $primary->safe_psql('postgres', slurp_file('test/pgtap/include/shop.sql') . 'SHOW saga.time_shift');
$primary->safe_psql('postgres', <<"SQL");
    ALTER DATABASE postgres SET saga.time_shift = '$shift';
    SELECT saga_reconcile('payments', '[{"effect_id": "lost", "stands": true, "result": "PRIVATE"}]', saga.now());
    CREATE ROLE analyst LOGIN;
    SELECT saga_grant('analyst', 'reader');
SQL
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

sub as_reader {
    my ($sql) = @_;
    return $standby->safe_psql('postgres', $sql, extra_params => [qw(--username analyst)]);
}

# Each block's output, with a line as ";", must match the next pattern.
sub blocks_match {
    my ($page, $run, @patterns) = @_;
    my @blocks = slurp_file($page) =~ /^```sql\n(.*?)^```/msg;
    is(scalar @blocks, scalar @patterns, "every block of $page has an expected result");
    like($run->($blocks[$_]) =~ tr/\n/;/r, $patterns[$_], $blocks[$_] =~ s/\n.*//sr) for 0 .. $#blocks;
    return;
}

is(as_reader('SELECT pg_is_in_recovery(), current_user'), 't|analyst', 'a reader is on the standby');
my %documented = slurp_file('docs/views.md') =~ /^\| `(saga_\w+)` \|.*\| `(.*)` \|$/mg;
my %actual     = split /[|\n]/, $primary->safe_psql('postgres', <<'SQL');
    SELECT table_name, string_agg(column_name, ', ' ORDER BY ordinal_position)
    FROM information_schema.columns WHERE table_schema = 'public' GROUP BY table_name
SQL
is_deeply(\%documented, \%actual, 'the page lists every view with its columns');

for my $view (grep { !/^saga_(?:data|dismissals)$/ } sort keys %actual) {
    my $rows = as_reader("TABLE $view");
    ok($rows ne '' && $rows !~ /PRIVATE/, "$view has rows there, and no customer data") or diag $rows;
}
unlike(as_reader('SELECT saga_replay(saga_id, version) FROM saga_history'), qr/PRIVATE/, 'nor has saga_replay');
my (undef, undef, $error) = $standby->psql('postgres', 'TABLE saga_data', extra_params => [qw(--username analyst)]);
like($error, qr/permission denied for view saga_data/, 'saga_data is closed to a reader');

blocks_match(
    'docs/views.md', \&as_reader,
    qr/^INVENTORY_HELD\|2\|4\d\d\.\d+;COMPENSATING\|1\|.*;NEEDS_REVIEW\|1\|.*;PAYMENT_UNKNOWN\|1\|/,
    qr/^1$/,
    qr/^o-doubt\|[^;]*$/,
    qr/^payments\|1\|[^;]*$/,
    qr/^1\|1$/,
    qr/^o-17\|.*;o-doubt\|\|payment\|worker-1\|.*;o-held\|\|inventory\|\|.*;o-late\|\|payment\|worker-1\|/,
    qr/^[\d-]+\|6\|4\|1\|3\|0\|1$/,
    qr/^[\d-]+\|8\|12\.5$/,
    qr/\|payment\|14\d\.\d+\|5\d\d\.\d+;/,
    qr/^INVENTORY_HELD\|running$/,
    qr/^flowchart TD;.*shipping \(pivot\)/,
);

# The refund is rejected again after the page's retry, which leaves a case for its next block.
sub as_superuser {
    my ($sql) = @_;
    my $output = $primary->safe_psql('postgres', $sql);
    $primary->safe_psql('postgres', <<'SQL') if $sql =~ /saga_resolve\('o-17'/;
        SELECT saga_advance(saga_id, command, 'rejected', attempt => attempt)
        FROM saga_claim('{payments}', 10) WHERE saga_id = 'o-17'
SQL
    return $output;
}

blocks_match(
    'docs/operations.md', \&as_superuser,
    qr/^queues\|Nobody .*;cases\|.*;orphans\|.*;overdue\|/,
    qr/^NEEDS_REVIEW\|shipping_rejected\|\|\d+$/,
    qr/^inventory\|undone\|.*;payment\|undo_failed\|1\|0\|[\w-]+;/,
    qr/^1\|started\|.*\|rejected\|payment\.undo\|[^;]*"said"/,
    qr/^o-17\|payment\.undo\|undo_failed\|\|\d+;o-late\|inventory\|hold_lost\|/,
    qr/^applied;applied\|COMPENSATING$/,
    qr/^applied\|1$/,
    qr/^t$/,
    qr/^t$/,
    qr/^$/,
    qr/^0$/,
    qr/^t$/,
);

done_testing();
