# Follows docs/install.md from an empty server to a swept saga, and back to an empty server.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Page;
use Test::More;

my $page = Saga::Test::Page->new('docs/install.md');
my $node = start_node('main', extension => 0);

sub sql {
    my ($sql) = @_;
    return $node->safe_psql('shop', $sql);
}

$node->safe_psql('postgres', 'CREATE DATABASE shop');
sql($page->take('sql'));
$node->append_conf('postgresql.conf', $page->take('conf') =~ s{/var/run/postgresql}{$node->host}er);
$node->restart;
sql($page->take('sql'));
is(sql('SELECT jobname FROM cron.job ORDER BY 1'), "saga_ext sweep shop\nsaga_ext trim shop", 'the jobs have their names');

sql(<<'SQL');
    SELECT saga_define('nap', '{"steps": [{"name": "nap", "sleep": "1 second"}]}');
    SELECT saga_start('nap', 'n-1');
    UPDATE cron.job SET schedule = '@reboot';  -- Spares the wait for pg_cron's next minute.
SQL
$node->restart;
eventually_is($node, 'SELECT status FROM saga_instances', 'COMPLETED', 'pg_cron sweeps with those settings', 'shop');

sql($page->take(sql => $_)) for qr/saga_grant/, qr/CREATE VIEW/;
is(sql('SET ROLE dashboard; TABLE order_states'), 'COMPLETED|1', q{the page's view passes access on});

# A sweep that is still ending could deadlock with the drop.
sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE query ~ '^CALL .*saga_sweep_loop'});
sql($page->take('sql'));
is(sql(<<'SQL'), q{}, 'removing leaves nothing');
    SELECT jobname FROM cron.job
    UNION ALL SELECT nspname FROM pg_namespace WHERE nspname ^@ 'saga'
    UNION ALL SELECT proname FROM pg_proc WHERE proname ^@ 'saga'
SQL

$page->check_builds;
$page->all_ran;
done_testing();
