# Databases as people really have them: other encodings and collations, published, or not yet updated.
use strict;
use warnings;

use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_node('main', allows_streaming => 'logical');

sub new_shop {
    my ($database, $options) = @_;
    $node->safe_psql('postgres', "CREATE DATABASE $database TEMPLATE template0 $options");
    $node->safe_psql($database,  'CREATE EXTENSION saga_ext');
    open_shop($node, $database);
    return sub { $node->safe_psql($database, "SET client_encoding = UTF8;\n" . shift) };
}

for my $case (
    [ latin1    => 'ENCODING LATIN1',                          'Ærø/ÿ' ],
    [ euc_kr    => 'ENCODING EUC_KR',                          '주문/가' ],
    [ sql_ascii => 'ENCODING SQL_ASCII',                       '주문/가' ],
    [ icu       => q{LOCALE_PROVIDER icu ICU_LOCALE 'tr-TR'}, 'İı/a' ],
    )
{
    my ($database, $options, $text) = @{$case};
    my $sql = new_shop($database, $options);
    is($sql->(<<~"SQL"), "$text|$text|t\n1 COMPLETED\n$text|0|0|1|0\nconfirmed", "an order in a database with $options");
        SELECT FROM saga_restock('$text', 1);
        SELECT FROM saga_start('order', '$text', basket('$text'));
        SELECT saga_id, payload #>> '{items,0,sku}', idempotency_key ~ '^[A-Za-z0-9_-]{6,64}\$' FROM saga_claim('{payments}');
        SELECT FROM saga_advance_many('[{"saga_id": "$text", "command": "payment", "outcome": "succeeded"}]');
        SELECT finish_all();
        SELECT * FROM saga_stock;
        SELECT saga_explain('$text') ->> 'phase';
        SQL
    like($sql->("SELECT reason FROM saga_advance_many(jsonb_build_array(jsonb_build_object(repeat('$text', 900), 1)))"),
        qr/\Q$text\E|saga_id/, "$database: a message that quotes long text is still valid text");
}

# A table without a replica identity would refuse updates and deletes here.
my $published = new_shop('published', '');
$published->(<<~'SQL');
    CREATE PUBLICATION everything FOR ALL TABLES;
    SELECT pg_create_logical_replication_slot('feed', 'pgoutput');
    SELECT saga_restock('A', 3);
    SELECT saga_start('order', 'o' || n, basket('A')) FROM generate_series(1, 3) n;
    SELECT saga_pause('payments'), saga_resume('payments'), saga_cancel('o1');
    SELECT saga_advance('o2', 'payment', 'succeeded', event_id => 'e1');
    SET saga.time_shift = '2 hours';
    SELECT saga_sweep();
    SELECT saga_ack_events(array_agg(id)) FROM saga_claim_events('{orders}');
    SQL
is($published->('SELECT finish_all()'), '2 CANCELLED, 1 COMPLETED', 'sagas run under a publication for all tables');
is($published->(<<~'SQL'), '', 'every table that has rows to change has a replica identity');
    SELECT relname FROM pg_class c
    WHERE relnamespace = 'saga'::regnamespace AND relkind = 'r' AND relreplident = 'd' AND relname <> 'access'
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
    SQL
is($published->(<<~'SQL'), 't', 'and the changes can be decoded');
    SELECT bool_or(position('INVENTORY_HELD' IN data) > 0)
    FROM pg_logical_slot_get_binary_changes('feed', NULL, NULL, 'proto_version', '1', 'publication_names', 'everything')
    SQL

$node->safe_psql('postgres', 'CREATE DATABASE elsewhere');
$node->safe_psql('elsewhere', <<~'SQL');
    CREATE SCHEMA "Odd Schema";
    CREATE EXTENSION saga_ext SCHEMA "Odd Schema";
    ALTER DATABASE elsewhere SET search_path = public, "Odd Schema";
    SQL
open_shop($node, 'elsewhere');
is($node->safe_psql('elsewhere', <<~'SQL'), '1 COMPLETED', 'the extension lives in any schema');
    SELECT FROM saga_restock('A', 1);
    SELECT FROM saga_start('order', 'o1', basket('A') || '{"coupon": true}');
    SELECT finish_all();
    SQL

is($node->safe_psql('postgres', <<~'SQL'), "old\nnew", 'a backend forgets an extension that was dropped');
    SELECT FROM saga_define('d', '{"steps": [{"name": "old", "queue": "q", "undo": null}]}');
    SELECT FROM saga_start('d', 's');
    SELECT command FROM saga_claim('{q}');
    DROP EXTENSION saga_ext;
    CREATE EXTENSION saga_ext;
    SELECT FROM saga_define('d', '{"steps": [{"name": "new", "queue": "q", "undo": null}]}');
    SELECT FROM saga_start('d', 's');
    SELECT command FROM saga_claim('{q}');
    SQL

# The catalog is all that tells the library which version of the SQL is installed.
my $sql = new_shop('outdated', '');
$sql->(q{SELECT saga_restock('A', 1), saga_start('order', 'o1', basket('A'))});
my $version = $sql->(q{SELECT extversion FROM pg_extension WHERE extname = 'saga_ext'});
$sql->(q{UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'saga_ext'});
for my $call (q{saga_start('order', 'o2', basket('A'))}, q{saga_claim('{payments}')}, q{saga_cancel('o1')}, 'saga_sweep()') {
    my (undef, undef, $error) = $node->psql('outdated', "SELECT $call");
    like($error, qr/0\.0\.1.*ALTER EXTENSION saga_ext UPDATE/s, "with older SQL, $call says what to do");
}
$sql->(qq{UPDATE pg_extension SET extversion = '$version' WHERE extname = 'saga_ext'});
is($sql->('SELECT finish_all()'), '1 COMPLETED', 'and the saga goes on afterwards');

done_testing();
