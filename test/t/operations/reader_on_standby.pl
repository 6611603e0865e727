# A reader on a standby gets every view but those with customers' data, and the answers to the queries of docs/operations.md.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Page;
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

is(as_reader('SELECT pg_is_in_recovery(), current_user'), 't|analyst', 'a reader is on the standby');
my @views = split /\n/, $primary->safe_psql('postgres', q{SELECT viewname FROM pg_views WHERE schemaname = 'public'});

for my $view (grep { !/^saga_(?:data|dismissals)$/ } sort @views) {
    my $rows = as_reader("TABLE $view");
    ok($rows ne '' && $rows !~ /PRIVATE/, "$view has rows there, and no customer data") or diag $rows;
}
unlike(as_reader('SELECT saga_replay(saga_id, version) FROM saga_history'), qr/PRIVATE/, 'nor has saga_replay');
my (undef, undef, $error) = $standby->psql('postgres', 'TABLE saga_data', extra_params => [qw(--username analyst)]);
like($error, qr/permission denied for view saga_data/, 'saga_data is closed to a reader');

my $answers = as_reader(Saga::Test::Page->new('docs/operations.md')->take(sql => qr/saga_backlog/));
is($answers =~ s/\|(?:\d+[.]\d+|\d{4}-.*)$//mgr . "\n", <<'TEXT', 'where orders pile up');
INVENTORY_HELD|2
COMPENSATING|1
NEEDS_REVIEW|1
PAYMENT_UNKNOWN|1
INVENTORY_HELD|1
PAYMENT_UNKNOWN|1
o-doubt
payments|1
1
TEXT
like(as_reader(q{SELECT state, steps ->> 'payment' FROM saga_replay('o-17', 2)}), qr/^INVENTORY_HELD\|running$/, 'an earlier version');
like(as_reader(q{SELECT saga_diagram('order')}), qr/^flowchart TD.*shipping \(pivot\)/s, 'a diagram');

done_testing();
