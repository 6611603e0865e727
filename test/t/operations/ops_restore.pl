# Access and pauses survive a dump, here with the extension in a schema of its own.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', extension => 0);
$node->safe_psql('postgres', <<'SQL' . slurp_file('test/pgtap/include/shop.sql') . <<'SQL');
    CREATE SCHEMA "Order Flow";
    CREATE EXTENSION saga_ext SCHEMA "Order Flow";
    ALTER ROLE CURRENT_USER SET search_path = "Order Flow";
    SET search_path = "Order Flow";
SQL
    CREATE ROLE mina;
    SELECT saga_grant('mina', 'reader'), saga_grant('mina', 'operator');
    SET ROLE mina;
    SELECT saga_pause('payments');
    RESET ROLE;
    CREATE DATABASE restored;
SQL

my $dump = temp_file(q{});
$node->command_ok([ qw(pg_dump --format=custom --file), $dump, 'postgres' ],   'the database is dumped');
$node->command_ok([ qw(pg_restore --exit-on-error --dbname=restored), $dump ], 'and restored');

sub as_mina {
    my ($sql) = @_;
    my (undef, $output, $error) = $node->psql('restored', "SET ROLE mina; $sql");
    return $output . $error;
}

like(as_mina(q{SELECT detail FROM saga_health WHERE check_name = 'paused'}), qr/"payments" was paused by mina/,
    'the queue is still paused');
is(as_mina(q{SELECT count(*) FROM saga_data WHERE kind = 'input'}), '8', 'an operator is still one');
$node->safe_psql('restored', q{SELECT saga_revoke('mina', 'operator')});
like(as_mina('TABLE saga_data'), qr/permission denied/, 'until that is revoked');
is(as_mina(q{SELECT sum(sagas), (saga_replay('o-17')).state FROM saga_backlog}), '5|NEEDS_REVIEW', 'which leaves the reader');

done_testing();
