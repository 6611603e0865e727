# A backend's memory does not grow with the number of calls, even within one transaction.
# SAGA_MEMORY_CALLS=1000000 makes it a long run.
use strict;
use warnings;

use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Saga::Test::Hazards     qw(:all);
use Test::More;

plan skip_all => 'AddressSanitizer keeps freed memory' if $ENV{SAGA_SANITIZED};

my $calls_per_round  = 20;
my $events_per_round = 7;
my $rounds           = int(($ENV{SAGA_MEMORY_CALLS} // 20_000) / $calls_per_round);

# Autovacuum would have statements planned again at times of its own choosing.
my $settings = "jit = off\nautovacuum = off\nmax_wal_size = 2GB";
my $setup    = <<~'SQL';
    CREATE SEQUENCE round;
    SELECT saga_define('gift', '{"steps": [
        {"name": "coupon", "function": "public.use_coupon", "undo": null, "when": "$.input.amount > 0"},
        {"name": "card", "queue": "mail", "pivot": true, "args": {"amount": "$.input.amount"}}]}');
    CREATE TABLE gifts (id text PRIMARY KEY, amount int, state text);
    SELECT saga_attach('gifts', 'gift', 'id', 'state', id_prefix => 'gift-', start_on_insert => true);

    -- Each round has its own SKU: within one transaction, a row's dead versions cannot be pruned.
    CREATE FUNCTION one_round() RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        id text := 'o' || nextval('round');
        command jsonb;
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

        INSERT INTO gifts VALUES (id, 1);
        PERFORM saga_start_many(jsonb_build_array(jsonb_build_object('definition', 'order', 'saga_id', id, 'input', basket(id))));
        SELECT to_jsonb(claimed) INTO STRICT command FROM saga_claim('{mail}') claimed;
        PERFORM saga_effect_begin(command);
        PERFORM saga_effect_end(command, 'succeeded');
        PERFORM saga_advance('gift-' || id, 'card', 'succeeded');
        PERFORM saga_emit('cards', id, '{}');
        PERFORM saga_receive('printer', id);
    END $$;

    -- Three things last as long as a transaction, and grow with it. PostgreSQL notes each row that the
    -- transaction both wrote and changed, in a hash and a smaller array. It keeps the columns of each
    -- UPDATE of a table that has an AFTER trigger, as an attached one does. We list the ids of its events.
    CREATE VIEW bytes AS
    SELECT sum(used_bytes) FILTER (WHERE name NOT IN ('Combo CIDs', 'TopTransactionContext', 'AfterTriggerEvents',
                                                      'accumArrayResult')) AS rest,
           coalesce(sum(used_bytes) FILTER (WHERE name = 'AfterTriggerEvents'), 0) AS triggers,
           coalesce(sum(used_bytes) FILTER (WHERE name = 'Combo CIDs'), 0) AS hash,
           sum(used_bytes) FILTER (WHERE name = 'TopTransactionContext') AS transaction,
           coalesce(sum(used_bytes) FILTER (WHERE name = 'accumArrayResult'), 0) AS events
    FROM pg_backend_memory_contexts;
    SQL

my $warm_up = 200;

# Some statements run only every few seconds. They must have their plans before the first measure.
my $pass_time = q{SELECT FROM one_round(); SET saga.time_shift = '10 seconds';};
my $measure   = 'SELECT to_jsonb(bytes) FROM bytes;';
my %runs      = (
    many_transactions => [ '', q{SELECT 'SELECT FROM one_round()' FROM generate_series(1, %d) \gexec} ],
    one_transaction   => [ 'BEGIN;', 'DO $$ BEGIN FOR n IN 1..%d LOOP PERFORM one_round(); END LOOP; END $$;' ],
);

# Side by side, each on a server of its own: the long transaction would keep the other's dead rows.
my (%node, %psql, %output);
for my $name (sort keys %runs) {
    my ($begin, $run) = @{ $runs{$name} };
    my $script = join "\n", $begin, $pass_time, (sprintf($run, $warm_up / 2), $measure) x 2, sprintf($run, $rounds), $measure, 'COMMIT;';
    my $node   = $node{$name} = start_node($name, conf => $settings);
    open_shop($node);
    $node->safe_psql('postgres', $setup);
    $output{$name} = temp_file(q{});
    $psql{$name}   = IPC::Run::start(
        [ qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $node->connstr('postgres'), '-f', temp_file($script), '-o', $output{$name} ]);
}

for my $name (sort keys %runs) {
    ok($psql{$name}->finish, "$name: every call succeeds");
    my (undef, $before, $after) = map { decode_json($_) } grep { length } split /\n/, slurp_file($output{$name});
    my %growth = map { $_ => $after->{$_} - $before->{$_} } keys %{$after};
    note "$name, ${\ ($rounds * $calls_per_round)} calls: ", explain \%growth;

    # One smallest allocation in each round would come to more.
    cmp_ok($growth{rest},        '<', 12_000,                           "$name: memory is flat");
    cmp_ok($growth{transaction}, '<=', $after->{hash} / 2,              "$name: the transaction's is PostgreSQL's own");
    cmp_ok($growth{triggers},    '<=', 80 * $rounds,                    "$name: and so is the triggers'");
    cmp_ok($growth{events},      '<=', $events_per_round * $rounds * 24, "$name: an event costs a few bytes until the commit");

    my $sagas = $rounds + $warm_up + 1;
    is($node{$name}->safe_psql('postgres', 'SELECT finish_all()'), "$sagas CANCELLED, $sagas COMPLETED", "$name: the calls did their work");
}

# PostgreSQL builds jsonb from a tree some 25 times its size: one for each step would be gigabytes.
my $node = $node{many_transactions};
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
