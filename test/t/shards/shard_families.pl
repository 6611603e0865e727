# Families on four shards: the proxy finds each child, and one worker carries them all.
use strict;
use warnings;

use Digest::SHA qw(sha256);
use Saga::Test  qw(:all sql);
use Saga::Test::Sandbox;
use Test::More;

my $node   = start_node('main', extension => 0);
my @shards = map {"shard$_"} 0 .. 3;
for my $shard (@shards) {
    $node->safe_psql('postgres', "CREATE DATABASE $shard");
    $node->safe_psql($shard,     'CREATE EXTENSION saga_ext');
}
my $partitions = join ', ', map { "p$_ " . literal($node->connstr($shards[$_])) } 0 .. $#shards;

sub on_shards {
    my ($query) = @_;
    return map { $node->safe_psql($_, $query) } @shards;
}

sql(<<"SQL" . <<'SQL');
    CREATE EXTENSION saga_proxy CASCADE;
    CREATE SERVER saga_shards FOREIGN DATA WRAPPER plproxy OPTIONS ($partitions);
    CREATE USER MAPPING FOR CURRENT_USER SERVER saga_shards;
SQL
    SELECT saga_define('leaf', '{"steps": [{"name": "work", "queue": "chores", "undo": "undo", "timeout": "10 minutes",
                                            "args": "lax $.input.to"}]}');
    SELECT saga_define('branch', '{"steps": [{"name": "a_step_with_a_name_of_forty_letters_in_a", "saga": "leaf"}]}');
    SELECT saga_define('tree', '{"steps": [{"name": "parts", "saga": "branch", "each": "$.input.parts", "args": {"to": "$.input.to"}}]}');

    -- Ids that are cut at the first generation, at the second, or never.
    CREATE TABLE roots AS
    SELECT id FROM unnest('{1, 108, 109, 110, 111, 160, 198}'::int[]) bytes, unnest('{a~, b>, c_}'::text[]) ending,
                   concat(repeat('가', bytes / 3), repeat('x', bytes % 3), ending) id;
    SELECT count(saga_start('tree', id, '{"parts": [1, 2], "to": "Seoul"}')) FROM roots;
SQL

subtest 'a child is found by its id' => sub {
    my @ids = on_shards('SELECT json_agg(saga_id) FROM saga_instances');
    is(sql(qq{SELECT string_agg(DISTINCT (saga_hash(id) % 4)::text, ' ') FROM json_array_elements_text(${\ literal($ids[$_])}) id}),
        $_, "saga_hash leads to every saga of shard $_") for 0 .. $#shards;
    is(sql(q{SELECT count(*) FROM roots WHERE (saga_amend(id, '{"to": "Busan"}')).disposition = 'applied'}), 21, 'parents are amended');
    is_deeply([ grep { $_ ne '"Busan"' } on_shards(q{SELECT DISTINCT payload FROM saga_claim('{chores}', 100)}) ], [], 'and their children');
    is(sql(<<'SQL') =~ tr/\n/ /r, '42 ' x 11 . '42', 'every call that takes an id reaches them');
        CREATE TABLE leaves AS SELECT saga_id AS id FROM saga_instances WHERE definition = 'leaf' AND parent_id IS NOT NULL;
        SELECT FROM saga_define('leaf', '{"steps": [{"name": "work", "queue": "chores", "undo": "undo", "args": "lax $.input.to"}]}');
        SELECT count(*) FROM leaves, saga_steps(id);
        SELECT count(*) FROM leaves, saga_replay(id, 1) r WHERE r.saga_id = id AND version = 1;
        SELECT count(*) FROM leaves WHERE saga_explain(id) ->> 'phase' = 'processing';
        SELECT count(*) FROM leaves WHERE saga_await(id, '1 minute', '{ACCEPTED}') ->> 'phase' = 'processing';
        SELECT count(*) FROM leaves WHERE saga_extend(id, 'work', 1, '20 minutes') > now() + '19 minutes';
        SELECT count(*) FROM leaves, saga_migrate(id, 2, 'shorter') WHERE disposition = 'applied';
        SELECT count(*) FROM leaves, saga_amend(id, '{"to": 1}') WHERE disposition = 'refused';
        SELECT count(*) FROM leaves, saga_assign(id, 'mina') WHERE disposition = 'applied';
        SELECT count(*) FROM leaves, saga_cancel(id) WHERE disposition IN ('applied', 'duplicate');
        SELECT count(*) FROM leaves, saga_advance(id, 'work', 'succeeded', attempt => 1) WHERE state = 'COMPENSATING';
        SELECT count(*) FROM leaves, saga_resolve(id, 'work.undo', 'succeeded', 'by phone') WHERE state = 'CANCELLED';
        SELECT count(saga_erase(id)) FROM leaves;
SQL
    is(sql('SELECT count(*) FROM saga_data'), 0, 'and the families are erased whole');
    my (undef, undef, $error) = $node->psql('postgres', q{SELECT saga_cancel('o~>none')}, extra_params => [qw(-v VERBOSITY=sqlstate)]);
    like($error, qr/SG001/, 'a child that no shard has');
};

# Release 0.1.0 took such ids, and put each where the hash of the whole id led.
subtest 'an old id that looks like a child\'s' => sub {
    sql(q{SELECT saga_define('old', '{"steps": [{"name": "ask", "wait": "1 hour"}]}')});
    my @old = map { ("$_~>old", "$_~>OLD~>") } 1 .. 4;
    for my $id (@old) {
        $node->safe_psql($shards[ unpack('N', sha256($id)) % 4 ], <<"SQL");
            SELECT saga_start('old', 'renamed');
            SET session_replication_role = replica;
            UPDATE saga.saga SET saga_id = '$id' WHERE saga_id = 'renamed';
            UPDATE saga.history SET saga_id = '$id' WHERE saga_id = 'renamed';
SQL
    }
    is(sql(<<"SQL") =~ tr/\n/ /r, '8 8 8 8 8 8', 'is repeated, read and moved, and so are children that it gains');
        CREATE TABLE old AS SELECT unnest('{${\ join ',', @old}}'::text[]) AS id;
        SELECT count(*) FROM old, saga_start('old', id) WHERE disposition = 'duplicate';
        SELECT count(*) FROM old, saga_instances(id), saga_replay(id);
        SELECT FROM saga_define('old', '{"steps": [{"name": "ask", "wait": "1 hour"}, {"name": "more", "saga": "leaf"}]}');
        SELECT count(*) FROM old, saga_migrate(id, 2, 'with a child') WHERE disposition = 'applied';
        SELECT count(*) FROM old, saga_advance(id, 'ask', 'succeeded') WHERE disposition = 'applied';
        SELECT count(*) FROM old, saga_advance(id || '~>more', 'work', 'succeeded') WHERE state = 'COMPLETED';
        SELECT count(*) FROM old, saga_instances(id || '~>more') WHERE parent_id = id;
SQL
};

subtest 'a worker carries families on every shard' => sub {
    my $sandbox = Saga::Test::Sandbox->start;
    $sandbox->fault(saga_id => "cart-$_~>parcels.1", service => 'shipping', mode => 'execute', fault => 'decline') for 1 .. 12;
    $sandbox->fault(saga_id => "cart-$_~>parcels.0", service => 'shipping', mode => 'execute', fault => 'drop_reply') for 1 .. 4;
    sql(<<'SQL');
        SELECT saga_define('parcel', '{"steps": [{"name": "label", "queue": "shipping", "action": "create", "lookup": "find_shipment",
                                                  "pivot": true, "retry": {"delay": "100 ms"}}]}');
        SELECT saga_define('cart', '{"steps": [
            {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment", "undo": "refund"},
            {"name": "parcels", "saga": "parcel", "each": "$.input.sellers", "require": "any", "pivot": true}]}');
        SELECT count(saga_start('cart', 'cart-' || n, '{"amount": 45000, "currency": "KRW", "sellers": [{}, {}, {}]}'))
        FROM generate_series(1, 12) n;
SQL
    my $url    = $sandbox->url;
    my $worker = start_worker($node, join(q{}, map { "[database $_]\nconninfo = ${\ $node->connstr($_)}\n" } @shards)
            . "[queue payments]\nurl = $url/payment\n[queue shipping]\nurl = $url/shipping\n");
    is(sql(q{SELECT saga_await('cart-12', '2 minutes') ->> 'phase'}), 'confirmed', 'a page waits for one through the proxy');
    eventually_is($node, q{SELECT count(*), count(DISTINCT saga_hash(saga_id) % 4) FROM saga_instances
                           WHERE definition = 'cart' AND status = 'COMPLETED'}, '12|4', 'every cart completes');
    is_deeply([ sort map { $_->{saga_id} } grep { $_->{service} eq 'shipping' && $_->{change} } @{ $sandbox->control(GET => '/ledger') } ],
        [ sort map { ("cart-$_~>parcels.0", "cart-$_~>parcels.2") } 1 .. 12 ], 'and each parcel that was taken shipped once');
    is($worker->stop, 0, 'the worker ends cleanly');
};

subtest 'the reports add up the shards' => sub {
    sql(<<'SQL');
        SELECT saga_define('bill', '{"amount": 250, "currency": "EUR", "labels": {"shop": "north"},
                                     "steps": [{"name": "charge", "queue": "bills", "undo": "refund"}]}');
        SELECT count(saga_start('bill', 'bill-' || n)) FROM generate_series(1, 20) n;
        SELECT count(saga_advance('bill-' || n, 'charge', CASE WHEN n <= 8 THEN 'unknown' ELSE 'succeeded' END)) FROM generate_series(1, 20) n;
SQL
    is(sql(q{SELECT situation, sum(amount) FROM saga_money_at_risk WHERE currency = 'EUR' GROUP BY 1}), 'in_doubt|2000', 'money');
    for my $days (q{}, '(current_date - 1)') {
        is(sql("SELECT labels, sum(started), sum(completed) FROM saga_completion$days WHERE definition = 'bill' GROUP BY 1"),
            '{"shop": "north"}|20|12', "saga_completion$days");
        is(sql("SELECT sum(reached), sum(passed) FROM saga_funnel$days WHERE definition = 'bill'"), '20|12', "saga_funnel$days");
        is(sql("SELECT bool_and(avg_provider_seconds > 0 AND abs(avg_queue_seconds + avg_provider_seconds - avg_seconds) < 1e-6)
                FROM saga_effects$days WHERE step = 'label' AND answered > 0"), 't', "saga_effects$days");
    }
    is(sql('SELECT count(*) FROM saga_funnel(current_date - 9, current_date - 2)'), 0, 'other days have none');
};

done_testing();
