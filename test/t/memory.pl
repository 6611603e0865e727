# A backend's memory does not grow with the number of calls, even within one transaction.
# SAGA_MEMORY_CALLS=1000000 makes it a long run.
use strict;
use warnings;

use JSON::PP;
use Saga::Test::Hazards qw(:all);
use Test::More;

plan skip_all => 'AddressSanitizer keeps freed memory' if $ENV{SAGA_SANITIZED};

my $calls_per_round  = 12;
my $events_per_round = 6;
my $rounds           = int(($ENV{SAGA_MEMORY_CALLS} // 12_000) / $calls_per_round);

my $node = start_shop(conf => "jit = off\nmax_wal_size = 2GB");
$node->safe_psql('postgres', <<~'SQL');
    CREATE SEQUENCE round;

    -- Each round has its own SKU: within one transaction, a row's dead versions cannot be pruned.
    CREATE FUNCTION one_round() RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        id text := 'o' || nextval('round');
    BEGIN
        PERFORM saga_restock(id, 2);
        PERFORM saga_start('order', id, basket(id));
        PERFORM saga_start('order', id, basket(id));
        PERFORM saga_claim('{payments}');
        PERFORM saga_advance(id, 'payment', 'succeeded', '{"id": 1}', 1, event_id => 'e1');
        PERFORM saga_cancel(id, 'a note');
        PERFORM saga_advance_many(jsonb_build_array(
            jsonb_build_object('saga_id', id, 'command', 'payment.undo', 'outcome', 'rejected'),
            jsonb_build_object('saga_id', id, 'command', 'payment', 'outcome', 'retry', 'retry_after', 'soon')));
        PERFORM saga_resolve(id, 'payment.undo', 'accept', 'a note');
        PERFORM saga_hold(id, basket(id) -> 'items');
        PERFORM saga_hold_release(id);
        PERFORM saga_explain(id);
        PERFORM saga_sweep();
    END $$;

    -- Two things last as long as a transaction, and grow with it. PostgreSQL notes each row that the
    -- transaction both wrote and changed, in a hash and a smaller array. We list the ids of its events.
    CREATE VIEW bytes AS
    SELECT sum(used_bytes) FILTER (WHERE name NOT IN ('Combo CIDs', 'TopTransactionContext', 'accumArrayResult')) AS rest,
           coalesce(sum(used_bytes) FILTER (WHERE name = 'Combo CIDs'), 0) AS hash,
           sum(used_bytes) FILTER (WHERE name = 'TopTransactionContext') AS transaction,
           coalesce(sum(used_bytes) FILTER (WHERE name = 'accumArrayResult'), 0) AS events
    FROM pg_backend_memory_contexts;
    SQL

my $warm_up = 200;
my $measure = 'SELECT to_jsonb(bytes) FROM bytes;';
my %runs    = (
    'a transaction for each round' => [ '', q{SELECT 'SELECT FROM one_round()' FROM generate_series(1, %d) \gexec} ],
    'one transaction' => [ 'BEGIN;', 'DO $$ BEGIN FOR n IN 1..%d LOOP PERFORM one_round(); END LOOP; END $$;' ],
);
for my $name (sort keys %runs) {
    my ($begin, $run) = @{ $runs{$name} };
    my $script = join "\n", $begin, (sprintf($run, $warm_up / 2), $measure) x 2, sprintf($run, $rounds), $measure, 'COMMIT;';
    my (undef, $before, $after) = map { decode_json($_) } grep { length } split /\n/, $node->safe_psql('postgres', $script);
    my %growth = map { $_ => $after->{$_} - $before->{$_} } keys %{$after};
    note "$name, ${\ ($rounds * $calls_per_round)} calls: ", explain \%growth;

    # One smallest allocation in each round would come to more.
    cmp_ok($growth{rest},        '<', 12_000,                           "$name: memory is flat");
    cmp_ok($growth{transaction}, '<=', $after->{hash} / 2,              "$name: the transaction's is PostgreSQL's own");
    cmp_ok($growth{events},      '<=', $events_per_round * $rounds * 24, "$name: an event costs a few bytes until the commit");
}
is($node->safe_psql('postgres', 'SELECT finish_all()'), (2 * ($rounds + $warm_up)) . ' CANCELLED', 'the calls did their work');

# PostgreSQL builds jsonb from a tree some 25 times its size: one for each step would be gigabytes.
$node->safe_psql('postgres', <<~'SQL');
    CREATE FUNCTION memory_now(command jsonb) RETURNS jsonb LANGUAGE sql
    RETURN (SELECT to_jsonb(sum(total_bytes)) FROM pg_backend_memory_contexts);
    SELECT saga_define('long', jsonb_build_object('steps', jsonb_agg(jsonb_build_object(
        'name', 's' || n, 'function', 'public.memory_now', 'undo', null, 'when', 'lax $.input.size() > 0'))))
    FROM generate_series(1, 30) n;
    SELECT saga_start('long', 'long', jsonb_build_object('lines', jsonb_agg(true))) FROM generate_series(1, 100000);
    SQL
my ($steps, $growth) = split /\|/, $node->safe_psql('postgres', q{
    SELECT count(*), max(data::bigint) - min(data::bigint) FROM saga_data
    WHERE saga_id = 'long' AND jsonb_typeof(data) = 'number'});
is($steps, 30, 'thirty function steps ran in one call');
cmp_ok($growth, '<', 30 * 400_000 / 2, 'and kept no copy of their 400 kB input');

done_testing();
