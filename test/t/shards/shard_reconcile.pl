# saga_reconcile through the proxy: an effect is an orphan only if no shard has it.
use strict;
use warnings;

use Saga::Test qw(:all sql);
use Test::More;

my $node   = start_node('main', extension => 0);
my @shards = map {"shard$_"} 0 .. 3;
for my $shard (@shards) {
    $node->safe_psql('postgres', "CREATE DATABASE $shard");
    $node->safe_psql($shard,     'CREATE EXTENSION saga_ext');
}
my $partitions = join ', ', map { "p$_ " . literal($node->connstr($shards[$_])) } 0 .. $#shards;

sql(<<"SQL");
    CREATE EXTENSION saga_proxy CASCADE;
    CREATE SERVER saga_shards FOREIGN DATA WRAPPER plproxy OPTIONS ($partitions);
    CREATE USER MAPPING FOR CURRENT_USER SERVER saga_shards;
    SELECT saga_define('order', '{"steps": [{"name": "payment", "queue": "payments", "undo": "refund"}]}');
    SELECT saga_advance((saga_start('order', 'o-' || n)).saga_id, 'payment', 'succeeded') FROM generate_series(1, 20) n;
    CREATE TABLE listing AS
    SELECT substr(saga_id, 3)::int AS place, effect_id, true AS stands, saga_id, saga_hash(saga_id) % 4 AS shard FROM saga_steps;
    INSERT INTO listing VALUES (0, 'lost', true), (21, 'lost and refunded', false);
    CREATE VIEW findings AS
    SELECT found.*, l.saga_id AS expected, l.shard
    FROM saga_reconcile('payments', (SELECT jsonb_agg(jsonb_build_object('effect_id', effect_id, 'stands', stands) ORDER BY place)
                                     FROM listing), now()) WITH ORDINALITY found
    JOIN listing l ON l.effect_id = found.effect_id AND l.place = ordinality - 1;
SQL
my $summary = 'SELECT finding, count(*), count(saga_id), bool_and(saga_id IS NOT DISTINCT FROM expected) FROM findings GROUP BY 1 ORDER BY 1';

is(sql('SELECT count(DISTINCT shard) FROM listing'), 4, 'every shard has sagas');
is(sql($summary), "agrees|21|20|t\norphan|1|0|t", 'each effect is found on its shard, and findings keep the order');
is(sql('SELECT effect_id FROM saga_orphans'), 'lost', 'only what none has is an orphan');
like(sql(q{SELECT detail FROM saga_health WHERE check_name = 'orphans'}), qr/^Shard 0: [^:]*: 1\.(?!.*Shard)/, 'and it is listed once');

$node->safe_psql('shard2', q{SELECT saga_purge('0')});
my $purged = sql(q{WITH gone AS (UPDATE listing SET saga_id = NULL WHERE shard = 2 RETURNING 1) SELECT count(*) FROM gone});
sql('UPDATE listing SET stands = false WHERE place IN (SELECT min(place) FROM listing WHERE shard <> 2 GROUP BY shard)');
is(sql($summary), "agrees|18|${\ (17 - $purged)}|t\norphan|1|0|t\ntaken_back|3|3|t", 'nor is what one has purged');
is(sql('SELECT count(DISTINCT saga_hash(saga_id) % 4) FROM saga_cases'), 3, 'a difference opens a case on its own shard');

sql('ALTER DATABASE shard1 ALLOW_CONNECTIONS false');
my (undef, undef, $error) = $node->psql('postgres', $summary);
like($error, qr/shard1/, 'a shard that is down fails the call');
sql('ALTER DATABASE shard1 ALLOW_CONNECTIONS true');
is(sql('SELECT effect_id FROM saga_orphans'), 'lost', 'and makes no orphans');

(undef, undef, $error) = $node->psql('postgres', q{SELECT saga_reconcile('payments', '{}', now())});
like($error, qr/effects must be a JSON array/, 'a bad page gets the usual error');
is(sql(q{SELECT count(*) FROM saga_reconcile('payments', '[]', now())}), 0, 'an empty one has no findings');

is(sql(q{SELECT saga_dismiss('lost', 'a test payment'), saga_dismiss('lost', 'again')}), 't|f', 'an orphan is dismissed');
is(sql('SELECT note, (SELECT count(*) FROM saga_orphans) FROM saga_dismissals'), 'a test payment|0', 'with its note');

sql(q{SELECT saga_reconcile('payments', jsonb_agg(jsonb_build_object('effect_id', 'e' || n, 'saga_id', 'lost-' || n, 'stands', true)), now())
      FROM generate_series(1, 20) n});
my @refused = grep { ($node->psql('postgres', "SELECT saga_start('order', 'lost-$_')"))[2] =~ /a restore has lost/ } 1 .. 20;
is(scalar @refused, 20, "no shard starts an orphan's order again");

my $health = q{SELECT detail FROM saga_health WHERE check_name = 'reconciled'};
sql("ALTER DATABASE $_ SET saga.time_shift = '3 days'") for @shards;
like(sql($health), qr/^Shard 0: Queue "payments" was last reconciled 3 days(?!.*Shard)/, 'one shard says when it is overdue');
sql(q{SELECT saga_reconcile_every('payments', '7 days')});
like(sql($health), qr/^No queue/, 'and takes another interval');

done_testing();
