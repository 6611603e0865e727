# saga_own and saga_owner, and the worker's use of them over one database and over several.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all sql);
use Saga::Test::Sandbox;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node = start_node('main', conf => "synchronous_commit = off\nwal_writer_delay = 10s");

my %effect_id;

# Starts a saga and claims its first step.
sub begin_saga {
    my ($id) = @_;
    return $effect_id{$id} = sql("SELECT count(saga_start('two', '$id')) \\g /dev/null\nSELECT effect_id FROM saga_claim('{first}')");
}

sub own {
    my ($object, $id, $mode) = @_;
    return sql("SET ROLE courier; SELECT saga_own('$object', '$id', '$effect_id{$id}', '${\ ($mode // 'take')}')");
}

sub owner { my ($object) = @_; return sql("SET ROLE courier; SELECT saga_owner('$object') ->> 'saga_id'") }

sql(<<'SQL');
CREATE ROLE courier; CREATE ROLE shop;
SELECT saga_grant('courier', 'worker'), saga_grant('shop', 'app');
SELECT saga_define('two', '{"steps": [{"name": "pay", "queue": "first", "action": "authorize", "undo": "refund"},
                                      {"name": "take", "queue": "second", "action": "capture", "pivot": true}]}');
SELECT saga_define('tries', '{"steps": [{"name": "pay", "queue": "tries", "action": "authorize", "undo": "refund",
                                         "args": "$.input", "on_reject": {"wait": "1 hour", "times": 2}}]}');
SQL

subtest 'sagas that paid before any owner was recorded' => sub {
    begin_saga($_) for qw(refused earlier newcomer);
    sql(q{SELECT saga_advance('refused', 'pay', 'rejected', '{"id": "pi_old"}'), saga_advance('earlier', 'pay', 'succeeded', '{"id": "pi_old"}')});
    sql(q{SELECT saga_start('two', 'doubtful', '{"payment_intent": "pi_doubt"}'), saga_advance('doubtful', 'pay', 'unknown')});
    sql(<<~'SQL');
        SELECT saga_start('tries', 'amended', '{"payment_intent": "pi_unsent"}'), saga_amend('amended', '{"payment_intent": "pi_first"}');
        SELECT saga_advance(saga_id, command, 'unknown', attempt => attempt) FROM saga_claim('{tries}');
        SELECT saga_advance('amended', 'pay', 'rejected'), saga_amend('amended', '{"payment_intent": "pi_second"}');
        SELECT saga_advance(saga_id, command, 'unknown', attempt => attempt) FROM saga_claim('{tries}');
        SQL
    is(owner('pi_old'),           'earlier', 'are found');
    is(own('pi_old', 'newcomer'), 'f',       'keep their payment, though another asks first');
    is(own('pi_old', 'earlier'),  't',       'and may use it');
    is(owner('pi_doubt'),         'doubtful', 'so does one in doubt');
    is(join(q{|}, map { owner("pi_$_") } qw(unsent first second)), '|amended|amended', 'an amended one has those that it sent');
    sql(q{SELECT saga_advance(id, 'pay', 'rejected') FROM unnest('{doubtful, amended}'::text[]) id});
};

subtest 'earlier payments that no worker reported' => sub {
    my $silent = start_node('silent');
    my $owners = $silent->safe_psql('postgres', <<~'SQL');
        SELECT FROM saga_define('one', '{"steps": [{"name": "pay", "queue": "q", "action": "authorize", "undo": "refund"}]}');
        SELECT FROM unnest('{expired, resolved}'::text[]) id, saga_start('one', id, jsonb_build_object('payment_intent', 'pi_' || id));
        SELECT FROM saga_claim('{q}', 2);
        SELECT FROM saga_resolve('resolved', 'pay', 'succeeded', 'it is in the dashboard');
        SET saga.time_shift = '10 minutes';
        SELECT FROM saga_sweep();
        SELECT concat(saga_owner('pi_expired') ->> 'saga_id', '|', saga_owner('pi_resolved') ->> 'saga_id');
        SQL
    like($owners, qr/^expired\|resolved$/m, 'have owners too');

    # Two sagas name one payment, and a tie would go to the first.
    my $twins = sub {
        my ($name, @events) = @_;
        my $script = "SELECT FROM unnest('{$name-0, $name-1}'::text[]) id, saga_start('one', id, '{\"payment_intent\": \"$name\"}');";
        for my $twin (0, 1) {
            $script .= /^resolved_(.*)/ ? "SELECT FROM saga_resolve('$name-$twin', 'pay', '$1', 'seen');" : "SELECT FROM saga_advance('$name-$twin', 'pay', '$_');"
                for split q{ }, $events[$twin];
        }
        $silent->safe_psql('postgres', $script);
        return $silent->safe_psql('postgres', "SELECT saga_owner('$name') ->> 'saga_id'");
    };
    is($twins->('a', 'resolved_succeeded', 'unknown'),                    'a-1', 'a step in doubt goes before one that was never sent');
    is($twins->('b', 'pending',            'unknown resolved_succeeded'), 'b-1', 'but not before one that was sent and settled');
    is($twins->('c', 'unknown rejected',   'resolved_succeeded'),         'c-1', 'nor once it has been rejected');
    is($twins->('d', 'unknown rejected',   'unknown'),                    'd-1', 'when it also gives way to one that is still in doubt');
    $silent->stop;
};

subtest 'one database' => sub {
    is(own('pi_1', 'earlier'), 't', 'the first to ask is the owner');
    crash_node($node);
    is(own('pi_1', 'newcomer'), 'f', 'even after a crash with synchronous_commit off');
    is(sql(q{SELECT saga_own('pi_1', saga_id, effect_id) FROM saga_claim('{second}')}), 't', 'for its other steps too');
    is(owner('pi_1') . q{|} . owner('pi_none'), 'earlier|', 'saga_owner');
    like(($node->psql('postgres', "SET ROLE shop; SELECT saga_own('pi_2', 'x', '$effect_id{earlier}')"))[2], qr/permission denied/, 'only a worker may ask');
    like(($node->psql('postgres', "SELECT saga_own('pi_2', 'x', 'made-up')"))[2], qr/invalid effect_id/, 'with a real effect id');
    unlike(sql('SELECT o::text, encode(digest, $$escape$$) FROM saga.owner o'), qr/pi_|earlier/, 'no id is stored');
};

subtest 'a saga that is erased' => sub {
    my $try = q{SELECT saga_advance(saga_id, command, '%s', jsonb_build_object('id', payload -> 'payment_intent'), attempt)
                FROM saga_claim('{tries}', 10)
                WHERE CASE WHEN saga_id = 'erased' THEN saga_own(payload ->> 'payment_intent', saga_id, effect_id) END};
    my $both = q{SELECT string_agg(concat_ws(' ', o ->> 'replaced', o ->> 'status', right(o ->> 'idempotency_key', 2)), ', ')
                 FROM unnest('{pi_declined, pi_paid}'::text[]) object, saga_owner(object) o};
    sql(q{SELECT saga_start('tries', 'erased', '{"payment_intent": "pi_declined"}')});
    sql(sprintf $try, 'rejected');
    sql(q{SELECT saga_amend('erased', '{"payment_intent": "pi_paid"}')});
    sql(sprintf $try, 'succeeded');
    is(sql($both), 'true rejected d1, false succeeded d2', 'had a payment that was replaced');
    sql(q{SELECT saga_erase('erased')}) for 1 .. 2;
    is(sql($both), 'true rejected d1, false succeeded d2', 'and still tells it from the one that paid');
};

subtest 'a saga that is purged' => sub {
    sql(q{SELECT saga_advance('earlier', 'take', 'succeeded')});
    sql(q{SET saga.time_shift = '400 days'; SELECT saga_purge('1 day')});
    is(sql(q{SELECT count(*) FROM saga_instances WHERE saga_id = 'earlier'}), 0, 'is gone');
    is(own('pi_1', 'newcomer'), 'f', 'and its payment still pays for no other');
    is(owner('pi_1'),           q{}, 'though no saga is named');
};

subtest 'an offer' => sub {
    is(own('pi_3', 'newcomer', 'offer') . own('pi_3', 'earlier', 'offer'), 'tf', 'keeps others out');
    is(own('pi_3', 'newcomer', 'look'), q{}, 'and is not final');
    is(own('pi_3', 'earlier', 'yield') . own('pi_3', 'newcomer') . own('pi_3', 'newcomer', 'yield'), 'ftt', 'until it is taken');
    is(own('pi_4', 'newcomer', 'offer') . own('pi_4', 'newcomer', 'yield') . own('pi_4', 'newcomer'), 'tff', 'or given up');
};

my @shards  = map { start_node($_) } qw(a b);
my $sandbox = Saga::Test::Sandbox->start;
my $queue   = "[queue toss]\nconnector = toss\nurl = ${\ $sandbox->url}/toss\napi_key = env:KEY\n";
my @section = map { "[database ${\ $_->name}]\nconninfo = ${\ $_->connstr('postgres')}\n" } @shards;

sub checkout {
    my ($order) = @_;
    my $key = $sandbox->control(POST => '/toss/checkout', { orderId => $order, amount => 45_000 })->{paymentKey};
    return literal({ order_id => $order, payment_key => $key, amount => 45_000, currency => 'KRW' });
}

sub ends {
    my ($shard, $pattern) = @_;
    poll('the sagas', sub { !$shard->safe_psql('postgres', 'SELECT count(*) FROM saga_instances WHERE NOT finished') });
    return split /\n/, $shard->safe_psql('postgres', "SELECT status FROM saga_instances WHERE saga_id ~ '$pattern' ORDER BY saga_id");
}

subtest 'two databases' => sub {
    my @inputs = map { checkout("order-$_") } 10 .. 29;
    for my $shard (@shards) {
        define_step($shard, 'toss', action => 'confirm', undo => 'cancel');
        $shard->safe_psql('postgres', join q{;}, map { "SELECT saga_start('toss', 'race-${\ $shard->name}-1${\ (10 + $_)}', $inputs[$_])" } 0 .. $#inputs);
    }
    my @workers = map { start_ready_worker($node, "$_$queue", KEY => 'test_sk_shop') } "$section[0]$section[1]", "$section[1]$section[0]";
    my ($in_a, $in_b) = map { [ ends($_, '^race') ] } @shards;
    is_deeply([ map { join q{ }, sort $in_a->[$_], $in_b->[$_] } 0 .. $#inputs ], [ ('CANCELLED COMPLETED') x @inputs ],
        'each payment pays for one saga of the two');
    is(scalar @{ $sandbox->control(GET => '/ledger') }, scalar @inputs, 'is taken once, and never given back');

    my $paid = checkout('order-paid');
    $shards[0]->safe_psql('postgres', "SELECT saga_start('toss', 'paid', $paid)");
    is((ends($shards[0], '^paid'))[0], 'COMPLETED', 'a saga pays');
    $shards[0]->stop('immediate');
    $shards[1]->safe_psql('postgres', "SELECT saga_start('toss', 'late-1', $paid), saga_start('toss', 'late-2', ${\ checkout('order-new')})");
    is_deeply([ ends($shards[1], '^late') ], [qw(CANCELLED COMPLETED)], 'with its database down it is still the owner, and others can pay');
    is($_->stop, 0, 'the worker stops') for @workers;
};

done_testing();
