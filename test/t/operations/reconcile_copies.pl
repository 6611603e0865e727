# What reconciliation keeps through a dump, and what happens when it meets other sessions.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main');
local %ENV = (%ENV, node_env($node));
$node->safe_psql('postgres', <<'SQL');
    SELECT saga_define('order', '{"steps": [{"name": "payment", "queue": "payments", "undo": "refund"},
                                            {"name": "packed", "wait": "10 minutes"}]}');
    CREATE TABLE orders (id text PRIMARY KEY, state text);
    SELECT saga_attach('orders', 'order', 'id', 'state', start_on_insert => true);
    INSERT INTO orders VALUES ('a'), ('b'), ('c'), ('d');
    SELECT saga_advance(id, 'payment', 'succeeded') FROM unnest('{a,b,c,d}'::text[]) id;
    CREATE FUNCTION finds(ids text[], stands boolean, ref text = 'pi_1') RETURNS text LANGUAGE sql AS $$
        SELECT string_agg(finding, ' ')
        FROM saga_reconcile('payments', (SELECT jsonb_agg(jsonb_build_object('effect_id', effect_id, 'stands', stands, 'reference', ref)
                                                          ORDER BY saga_id)
                                         FROM saga_steps WHERE saga_id = ANY (ids) AND step = 'payment'), now())
    $$;
    ALTER TABLE orders ADD CHECK (id <> 'a' OR state <> 'NEEDS_REVIEW');
SQL

$node->psql('postgres', q{SELECT finds('{a,b}', false)}, stdout => \my $found, stderr => \my $warning);
is($found, 'undecided taken_back', 'a business row that refuses its state holds up only its own finding');
like($warning, qr/WARNING: +could not record the finding "taken_back": the business row of saga "a"/, 'with a warning');
is($node->safe_psql('postgres', q{ALTER TABLE orders DROP CONSTRAINT orders_check; SELECT finds('{a}', false)}),
    'taken_back', 'and the next page records it');

my $waiting = q{SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'};
my $other   = $node->background_psql('postgres');
$other->query_safe(q{BEGIN; SELECT saga_cancel('c')});
is($node->safe_psql('postgres', q{SELECT finds('{c}', true)}), 'agrees', 'a page that agrees waits for no saga');
is($node->safe_psql('postgres', q{SET saga.skip_locked = on; SELECT finds('{c}', false)}), 'undecided', 'nor does any, if so asked');
my $page = start_program([ qw(psql -XAtc), q{SELECT finds('{c}', false)} ]);
eventually_is($node, $waiting, 1, 'otherwise a difference waits');
$other->query_safe('COMMIT');
$page->finish;
is($page->output, "undecided\n", 'and is dropped if the saga has moved');

$other->query_safe(q{BEGIN; SELECT finds('{d}', true)});
$page = start_program([ qw(psql -XAtc), q{SELECT finds('{d}', true, 'pi_2')} ]);
eventually_is($node, $waiting, 1, 'pages of one queue take turns');
$other->query_safe('COMMIT');
$page->finish;
is($page->output, "twice\n", 'so two that come at once still show a double charge');
$other->quit;

$node->safe_psql('postgres', <<'SQL');
    SELECT saga_reconcile('payments', '[{"effect_id": "lost", "stands": true}]', now());
    CREATE DATABASE restored;
    CREATE DATABASE another;
SQL
system_or_bail('sh', '-c', 'pg_dump postgres | psql -Xq --set ON_ERROR_STOP=1 --output /dev/null restored');
my $kept = 'SELECT saga_installation(), effect_id FROM saga_orphans';
is($node->safe_psql('restored', $kept), $node->safe_psql('postgres', $kept), 'a restore keeps the orphans and the installation');
is($node->safe_psql('restored', q{SELECT saga_is_active(), finds('{d}', true, 'pi_3'), count(*) FROM saga_reconcile_claim('stripe', '1 hour')}),
    'f|twice|1', 'it is inactive, and reconciles from what was remembered');
is($node->safe_psql('restored', q{SELECT count(*) FROM saga_history WHERE event = 'twice'}), 2, 'which the saga records');
isnt($node->safe_psql('another', 'CREATE EXTENSION saga_ext; SELECT saga_installation()'),
    $node->safe_psql('postgres', 'SELECT saga_installation()'), 'a new database is another installation');

done_testing();
