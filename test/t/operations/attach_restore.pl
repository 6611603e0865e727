# Attached tables through dumps, other encodings and large loads.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', conf => 'max_prepared_transactions = 2');
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
local $ENV{PGCLIENTENCODING} = 'UTF8';

my $define = <<'SQL';
SELECT saga_define('purchase', '{"steps": [
    {"name": "payment", "queue": "payments", "undo": "refund", "state": "PAID"},
    {"name": "shipping", "queue": "shipping", "pivot": true}]}');
SQL

$node->safe_psql('postgres', $define . <<'SQL');
CREATE ROLE shopkeeper;
GRANT CREATE ON SCHEMA public TO shopkeeper;
CREATE TYPE progress AS ENUM ('old', '접수', 'paid');
CREATE TABLE first_name (junk int, key bigint PRIMARY KEY, status progress) PARTITION BY HASH (key);
CREATE TABLE part0 PARTITION OF first_name FOR VALUES WITH (modulus 2, remainder 0);
CREATE TABLE part1 PARTITION OF first_name FOR VALUES WITH (modulus 2, remainder 1);
INSERT INTO first_name VALUES (0, 1, 'old');
SELECT saga_attach('first_name', 'purchase', 'key', 'status', '{"ACCEPTED": "접수", "PAID": "paid", "SHIPPING_UNKNOWN": "paid"}', '주문''', true);
INSERT INTO first_name (key) VALUES (2), (3);
ALTER TABLE first_name RENAME TO "주문";
ALTER TABLE "주문" RENAME key TO id;
ALTER TABLE "주문" DROP junk;
ALTER TABLE "주문" OWNER TO shopkeeper;
ALTER TABLE part0 OWNER TO shopkeeper;

SELECT saga_emit('t', 'k', '"before"'), saga_receive('c', 'e');
CREATE TABLE sent AS SELECT to_jsonb(c) AS command FROM saga_claim('{payments}') c;
SELECT saga_effect_begin(command), saga_effect_end(command, 'succeeded') FROM sent;
SQL

sub run {
    my ($program, @arguments) = @_;
    PostgreSQL::Test::Utils::system_or_bail($program, '-h', $node->host, '-p', $node->port, @arguments);
    return;
}

sub check_restored {
    my ($database) = @_;
    my $sql = sub { $node->safe_psql($database, shift) };

    is($sql->('SELECT count(*) FROM saga_instances'), 2, "$database: restored rows started nothing");
    is($sql->(<<~'SQL'), '1old 2paid 3접수 4접수', "$database: sagas write their rows, and a new row starts one");
        SELECT FROM saga_advance('주문''2', 'payment', 'succeeded');
        INSERT INTO "주문" VALUES (4);
        SELECT string_agg(id || status::text, ' ' ORDER BY id) FROM "주문";
        SQL
    for my $write ('DELETE FROM "주문"', q{UPDATE "주문" SET status = 'old'}, 'TRUNCATE part0') {
        like(($node->psql($database, $write))[2], qr/ERROR: +cannot /, "$database: refuses $write");
    }
    like(($node->psql($database, <<~'SQL'))[2], qr/cannot truncate/, "$database: the owner adds a guarded partition");
        SELECT saga_advance('주문''' || id, step, 'succeeded') FROM part0, unnest('{payment,shipping}'::text[]) step WHERE id > 1;
        SET ROLE shopkeeper;
        ALTER TABLE "주문" DETACH PARTITION part0;
        ALTER TABLE "주문" ATTACH PARTITION part0 FOR VALUES WITH (modulus 2, remainder 0);
        INSERT INTO "주문" SELECT generate_series(10, 19);
        TRUNCATE part0;
        SQL
    is($sql->(<<~'SQL'), qq{"before"\n"after"\nf|succeeded}, "$database: events, the inbox and answers came along");
        SELECT FROM saga_activate('restored');
        SELECT FROM saga_emit('t', 'k', '"after"');
        SELECT payload FROM saga_claim_events('{t}');
        SELECT saga_receive('c', 'e'), outcome FROM sent, saga_effect_begin(command);
        SQL
    return;
}

run('pg_dump', '-Fc', '-f', $dump, 'postgres');
$node->safe_psql('postgres', "CREATE DATABASE $_") for qw(serial in_parallel data_last);
run('pg_restore', '-e', '-d', 'serial', $dump);
run('pg_restore', '-e', '-j', 3, '-d', 'in_parallel', $dump);
run('pg_restore', '-e', $_, '-d', 'data_last', $dump) for qw(--schema-only --data-only);
check_restored($_) for qw(serial in_parallel data_last);

my $overtake = q{SELECT FROM saga_emit('p', 'k', '2')};
my $session  = sprintf 'psql -Xq -h %s -p %s -o /dev/null postgres', $node->host, $node->port;
is($node->safe_psql('postgres', <<"SQL"), "2\n1", 'a prepared event takes its place at PREPARE');
BEGIN;
SELECT FROM saga_emit('p', 'k', '1');
\\! $session -c "$overtake"
PREPARE TRANSACTION 'p';
COMMIT PREPARED 'p';
SELECT payload FROM saga_claim_events('{p}');
SQL

my %message_in = (
    EUC_KR => '요청을 접수하여 처리하고 있습니다.',
    LATIN1 => 'We have your request and are working on it.',
);
for my $encoding (sort keys %message_in) {
    $node->safe_psql('postgres', qq{CREATE DATABASE "$encoding" ENCODING '$encoding' TEMPLATE template0});
    $node->safe_psql($encoding,  "CREATE EXTENSION saga_ext; $define SELECT saga_start('purchase', 'p')");
    is($node->safe_psql($encoding, q{SELECT saga_explain('p', 'ko') ->> 'message'}),
        $message_in{$encoding}, "saga_explain in $encoding");
}

# Held all at once, these rows' inputs would take 80 MB.
my $growth = $node->safe_psql('postgres', <<'SQL');
CREATE TABLE bulk (id int PRIMARY KEY, state text, padding text);
SELECT FROM saga_attach('bulk', 'purchase', 'id', 'state', id_prefix => 'bulk', start_on_insert => true);
CREATE TABLE used (bytes numeric);
CREATE FUNCTION measure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO used SELECT sum(total_bytes) FROM pg_backend_memory_contexts;
    RETURN NULL;
END $$;
CREATE TRIGGER measure AFTER UPDATE ON bulk FOR EACH STATEMENT EXECUTE FUNCTION measure();
INSERT INTO bulk SELECT n, NULL, repeat('x', 4000) FROM generate_series(1, 20000) n;
SELECT count(*) || ' ' || (max(bytes) - min(bytes)) FROM used;
SQL
my ($batches, $bytes) = split q{ }, $growth;
is($batches, 40, 'a long INSERT starts its sagas 500 at a time');
cmp_ok($bytes, '<', 4_000_000, 'in memory that does not grow with it');
is($node->safe_psql('postgres', q{SELECT count(*) FROM bulk WHERE state = 'ACCEPTED'}), 20_000, 'and misses none');

done_testing();
