# Moves one of a server's two shards to a new server, by the steps of docs/scaling.md, with sagas in flight.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use Saga::Test qw(:all);
use Test::More;

my $proxy = start_node('proxy', extension => 0);
my $old   = start_node('old', cron => 1, extension => 0, allows_streaming => 1);

# Outside pg_cron's database, the call fails with a hint that is the script to run there.
sub script_from {
    my ($node, $shard, $function) = @_;
    my (undef, undef, $error) = $node->psql($shard, "SELECT $function()");
    my ($script) = $error =~ /as a superuser:\n(.*?)^CONTEXT/ms or BAIL_OUT("$function gave no script: $error");
    return $script;
}

sub through_proxy {
    my ($sql) = @_;
    return $proxy->safe_psql('postgres', $sql);
}

my %unschedule;
for my $shard (qw(shard0 shard1)) {
    $old->safe_psql('postgres', "CREATE DATABASE $shard");
    $old->safe_psql($shard,     'CREATE EXTENSION saga_ext');
    $old->safe_psql('postgres', script_from($old, $shard, 'saga_schedule'));
    $unschedule{$shard} = script_from($old, $shard, 'saga_unschedule');
}

# Spares the wait for pg_cron's next minute.
$old->safe_psql('postgres', q{UPDATE cron.job SET schedule = '@reboot'});

through_proxy(<<"SQL");
    CREATE EXTENSION saga_proxy CASCADE;
    CREATE SERVER saga_shards FOREIGN DATA WRAPPER plproxy
        OPTIONS (p0 '${\ $old->connstr} dbname=shard0', p1 '${\ $old->connstr} dbname=shard1');
    CREATE USER MAPPING FOR CURRENT_USER SERVER saga_shards;
    SELECT saga_define('review', '{"steps": [{"name": "approval", "wait": "1 hour"}, {"name": "nap", "sleep": "1 second"}]}');
SQL

# 1. A standby of the full server.
$old->backup('copy');
my $new = PostgreSQL::Test::Cluster->new('new');
$new->init_from_backup($old, 'copy', has_streaming => 1);
$new->start;
through_proxy(q{SELECT saga_start('review', 'r-' || i) FROM generate_series(1, 20) i});
my $moving = through_proxy(q{SELECT saga_id FROM saga_instances WHERE saga_hash(saga_id) % 2 = 1 ORDER BY 1});
my ($one) = split /\n/, $moving;

# 2. The shard is closed.
$old->safe_psql('postgres', <<'SQL');
    ALTER DATABASE shard1 ALLOW_CONNECTIONS false;
    SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'shard1';
SQL
like(($proxy->psql('postgres', "SELECT saga_cancel('$one')"))[2],
    qr/not currently accepting connections/, 'a call for the moving shard fails');

# 3. The standby takes it over.
$old->wait_for_catchup($new, 'replay', $old->lsn('flush'));
$new->promote;
$new->safe_psql('postgres', <<"SQL");
    $unschedule{shard0}
    DROP DATABASE shard0 (FORCE);
    ALTER DATABASE shard1 ALLOW_CONNECTIONS true;
    UPDATE cron.job SET nodeport = ${\ $new->port};
SQL
$new->restart;    # for its @reboot job

# 4. The proxy learns of it.
through_proxy("ALTER SERVER saga_shards OPTIONS (SET p1 '${\ $new->connstr} dbname=shard1')");

# 5. The old copy goes.
$old->safe_psql('postgres', "$unschedule{shard1} DROP DATABASE shard1");
$old->restart;    # for its @reboot job

is($new->safe_psql('shard1', 'SELECT saga_id FROM saga_instances ORDER BY 1'), $moving, 'the new server has the sagas');
through_proxy(q{SELECT saga_advance('r-' || i, 'approval', 'succeeded') FROM generate_series(1, 20) i});
eventually_is($proxy, 'SELECT status, count(*) FROM saga_instances GROUP BY 1',
    'COMPLETED|20', 'the proxy reaches them all, and each server sweeps its own');

done_testing();
