# A proxy, two shards and an inventory database as four servers, set up from the blocks of docs/scaling.md.
# One shard is killed under load, and the provider's ledger must still agree with the sagas and the stock.
use strict;
use warnings;

use Digest::SHA qw(sha256);
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Page;
use Saga::Test::Sandbox;
use Test::More;

my ($orders, $stocked) = (300, 240);
my $input = '{"items": [{"sku": "SKU-A", "quantity": 1}], "amount": 45000, "currency": "KRW"}';

my $proxy     = start_node('proxy', extension => 0);
my @shards    = map { start_node("shard$_", cron => 1, extension => 0) } 0, 1;
my $inventory = start_node('inventory');
my @databases = (@shards, $inventory);

my $page = Saga::Test::Page->new('docs/scaling.md',
    sub { shift =~ s/host=db(\d) dbname=\w+/$databases[$1]->connstr . ' dbname=postgres'/ger });
my ($shard_setup, $proxy_setup, $routed_function, $inventory_setup, $definition) = map { $page->take('sql') } 1 .. 5;
my $worker_setup = $page->take('ini');
$page->all_ran;

sub sql {
    my ($sql, $role) = @_;
    return $proxy->safe_psql('postgres', $sql, extra_params => [ '--username', $role // 'shop' ]);
}

sub error_of {
    my ($sql, $role) = @_;
    my (undef, undef, $error) =
        $proxy->psql('postgres', $sql, extra_params => [ qw(--set VERBOSITY=verbose --username), $role // 'shop' ]);
    return $error;
}

sub shard_of {
    my ($id) = @_;
    return unpack('N', sha256($id)) % 2;
}

sub id_on {
    my ($shard, $prefix) = @_;
    return (grep { shard_of($_) == $shard } map {"$prefix-$_"} 1 .. 50)[0];
}

# The @reboot job spares a restarted shard the wait for pg_cron's next minute.
$_->safe_psql('postgres', "CREATE EXTENSION pg_cron; $shard_setup" . <<'SQL') for @shards;
    SELECT cron.schedule('@reboot', $$CALL saga_sweep_loop('1 minute')$$);
    CREATE ROLE analyst LOGIN;
    SELECT saga_grant('analyst', 'reader');
    CREATE TABLE orders (id text PRIMARY KEY);
    GRANT INSERT ON orders TO shop;
    CREATE FUNCTION place_order(order_id text, input jsonb) RETURNS saga_result LANGUAGE sql AS $$
        INSERT INTO orders VALUES (order_id) ON CONFLICT DO NOTHING;
        SELECT * FROM saga_start('order', order_id, input);
    $$;
SQL
$proxy->safe_psql('postgres', $proxy_setup . $routed_function . <<'SQL');
    CREATE ROLE analyst LOGIN;
    CREATE ROLE stranger LOGIN;
    GRANT USAGE ON FOREIGN SERVER saga_shards TO analyst;
    CREATE USER MAPPING FOR analyst SERVER saga_shards OPTIONS (user 'analyst');
    CREATE USER MAPPING FOR stranger SERVER saga_shards OPTIONS (user 'shop');
    CREATE USER MAPPING FOR CURRENT_USER SERVER saga_shards OPTIONS (user 'shop');
SQL
$inventory->safe_psql('postgres', "$inventory_setup SELECT saga_restock('SKU-A', $stocked)");

subtest 'the proxy looks like a shard' => sub {
    my $columns = q{SELECT table_name, column_name, data_type FROM information_schema.columns
                    WHERE table_schema = 'public' AND table_name ^@ 'saga_' ORDER BY table_name, ordinal_position};
    is(sql($columns), $shards[0]->safe_psql('postgres', $columns), 'its views have the same columns');

    my $functions = q{SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid) FROM pg_proc
                      WHERE pronamespace = 'public'::regnamespace AND proname ^@ 'saga_' AND NOT proretset
                        AND proname <> 'saga_hash' ORDER BY 1};
    my %on_shard = map { $_ => 1 } split /\n/, $shards[0]->safe_psql('postgres', $functions);
    ok($on_shard{$_}, 'the same signature: ' . s/\|.*//r) for split /\n/, sql($functions);
    is(sql(q{SELECT saga_hash('주문-17')}), unpack('N', sha256('주문-17')) & 0x7fff_ffff, 'saga_hash is as documented');
};

subtest 'a definition reaches every shard' => sub {
    my $health = q{SELECT detail FROM saga_health WHERE check_name = 'definitions' AND NOT ok};
    $shards[1]->safe_psql('postgres', q{SELECT saga_revoke('shop', 'admin')});
    like(error_of($definition), qr/permission denied for function saga_define/, 'one shard refuses it');
    $shards[1]->safe_psql('postgres', q{SELECT saga_grant('shop', 'admin')});
    $shards[0]->safe_psql('postgres', $definition);    # the error may have cut the other short
    like(sql($health), qr/^Shard 1: Its latest definitions differ/, 'saga_health notices');
    is(sql($definition), '1', 'repeating it makes no new version');
    is(sql($health),     '',  'and mends the difference');
};

subtest 'calls go to the saga\'s shard' => sub {
    sql(q{SELECT saga_define('chore', '{"steps": [{"name": "work", "queue": "chores", "undo": "undo"},
                                                  {"name": "check", "wait": "1 hour"}]}')});
    for my $shard (0, 1) {
        my $id = id_on($shard, "it's 주문");
        my $saga = literal($id);
        sql("BEGIN; SELECT saga_start('chore', $saga); ROLLBACK");
        is($shards[$shard]->safe_psql('postgres', 'SELECT saga_id FROM saga_instances'), $id,
            'a start commits there, even if the caller rolls back');
        is(sql(<<"SQL") =~ tr/\n/ /r, 'applied COMPENSATING NEEDS_REVIEW applied mina 6|undo_failed writes_off CANCELLED cancelled 1 t', 'so do the others');
            SELECT disposition FROM saga_advance($saga, 'work', 'succeeded', '{"id": 1}');
            SELECT state FROM saga_cancel($saga, 'no longer needed');
            SELECT state FROM saga_advance($saga, 'work.undo', 'rejected');
            SELECT disposition FROM saga_assign($saga, 'mina');
            SELECT owner FROM saga_cases($saga);
            SELECT saga_note($saga, 'seen'), effect FROM saga_summary($saga);
            SELECT effect FROM saga_choices($saga) WHERE choice = 'accept';
            SELECT state FROM saga_resolve($saga, 'work.undo', 'accept', 'written off');
            SELECT saga_explain($saga) ->> 'user_status';
            SELECT version FROM saga_replay($saga, 1);
            SELECT saga_erase($saga);
SQL
    }
    is(sql(q{SELECT saga_pause('chores'), saga_pause('chores')}), 't|f', 'a pause');
    like(sql(q{SELECT detail FROM saga_health WHERE check_name = 'paused'}), qr/^Shard 0: .* Shard 1: /, 'is on both');
    is(sql(q{SELECT saga_resume('chores')}), 't', 'until it is resumed');
    is(sql(q{SELECT saga_is_active(), saga_deactivate('a snapshot'), saga_is_active()}), 't|t|f', 'a deactivation');
    like(sql(q{SELECT detail FROM saga_health WHERE check_name = 'active'}), qr/^Shard 0: .* Shard 1: /, 'is on both too');
    is(sql(q{SELECT saga_activate('reconciled'), saga_is_active()}), 't|t', 'until they are activated');

    like(error_of(q{SELECT saga_cancel('o-none')}), qr/ERROR: +SG001/, 'an error keeps its SQLSTATE');
    like(error_of(q{SELECT saga_cancel(NULL)}),     qr/ERROR: +22004/, 'also for a NULL id');
    is(sql('SELECT count(*) FROM saga_instances', 'analyst'), '2', 'a reader reads across shards');
    like(error_of('TABLE saga_data',      'analyst'),  qr/permission denied for view saga_data/, 'but no data');
    like(error_of('TABLE saga_instances', 'stranger'), qr/permission denied for foreign server/, 'a stranger nothing');
    unlike(sql('EXPLAIN SELECT * FROM saga_instances WHERE NOT finished'), qr/ended/, 'unfinished sagas are fetched alone');
};

my $sandbox = Saga::Test::Sandbox->start;
$sandbox->fault(%{$_}) for (
    { service => 'payment',  mode => 'execute', fault => 'decline',    rate => 0.1 },
    { service => 'payment',  mode => 'execute', fault => 'drop_reply', rate => 0.1 },
    { service => 'shipping', mode => 'execute', fault => 'decline',    rate => 0.05 },
    { service => 'payment',  mode => 'execute', fault => 'delay',      rate => 1, ms => 300 });
my $url    = $sandbox->url;
my $worker = start_worker($proxy,
    "$worker_setup\n[queue payments]\nurl = $url/payment\n[queue shipping]\nurl = $url/shipping\n");

sub place_orders {
    my ($pause) = @_;
    my $script = join '', map {"SELECT FROM place_order('o-$_', '$input'), pg_sleep($pause);\n"} 1 .. $orders;
    return start_program([ qw(psql -Xq --username shop --file), temp_file($script) ], node_env($proxy));
}

# Whatever the timing, this one is charged while its shard is down.
my $caught = id_on(1, 'caught');
$sandbox->fault(saga_id => $caught, service => 'payment', fault => 'pending');
$sandbox->fault(saga_id => $caught, service => 'shipping', mode => 'execute', fault => 'drop_reply');
sql("SELECT place_order('$caught', '$input')");
eventually_is($proxy, "SELECT state FROM saga_instances('$caught')", 'PAYMENT_PENDING', 'a payment is pending on shard 1');

my $load = place_orders(0.01);
poll('payments under way on shard 1', sub {
    $shards[1]->safe_psql('postgres', q{
        SELECT count(*) >= 20 FROM saga_steps WHERE step = 'payment' AND executions > 0}) eq 't';
});
$shards[1]->stop('immediate');
$sandbox->settle($caught, 1);

my $meanwhile = id_on(0, 'meanwhile');
sql("SELECT place_order('$meanwhile', '$input')");
$load->finish;
eventually_is($shards[0], 'SELECT count(*) FROM saga_instances WHERE NOT finished', '0', 'shard 0 finishes its sagas meanwhile');
is(sql("SELECT finished FROM saga_instances('$meanwhile')"), 't', 'and answers for them');
like(error_of("SELECT place_order('${\ id_on(1, 'refused')}', '$input')"), qr/PL\/Proxy/, 'a call for shard 1 fails');
like(sql(q{SELECT detail FROM saga_health WHERE check_name = 'shards' AND NOT ok}),
    qr/^Shard 1: It does not answer/, 'and saga_health names it');

$shards[1]->start;
my $repeat = place_orders(0);
$repeat->finish;
unlike($repeat->output, qr/ERROR/, 'once it is back, every order is placed again without an error');
eventually_is($proxy, 'SELECT count(*) FROM saga_backlog', '0', 'every saga finishes');
is(sql("SELECT state FROM saga_instances('$caught')"), 'COMPLETED', 'including the one that the crash caught');

is(sql(q{SELECT count(*) FROM saga_instances WHERE definition = 'order'}), $orders + 2, 'each order has one saga');
is($_->safe_psql('postgres', q{SELECT count(*) FROM orders FULL JOIN saga_instances ON saga_id = id
                               WHERE id IS NULL AND definition = 'order' OR saga_id IS NULL}),
    '0', 'beside its row') for @shards;

my %completed = map { $_ => 1 } split /\n/, sql(q{SELECT saga_id FROM saga_instances WHERE status = 'COMPLETED'});
my $sold = keys %completed;
my (%standing, %made);
for my $row (@{ $sandbox->control(GET => '/ledger') }) {
    $standing{ $row->{service} }{ $row->{saga_id} } += $row->{change};
    $made{ $row->{service} }{ $row->{saga_id} }++ if $row->{change} == 1;
}
for my $service (qw(payment shipping)) {
    my $of = $standing{$service};
    is_deeply({ map { $_ => $of->{$_} } grep { $of->{$_} } keys %{$of} }, \%completed,
        "one $service stands for each completed order, and none for another");
    is(scalar(grep { $_ > 1 } values %{ $made{$service} }), 0, "no $service was made twice");
}
is(sql(q{SELECT sum(effects) FROM saga_effects WHERE step = 'payment'}), scalar keys %{ $made{payment} },
    'saga_effects counts the same payments');
cmp_ok($sold, '>', $stocked / 2, "$sold orders were sold");
is($inventory->safe_psql('postgres', 'SELECT available, reserved, confirmed FROM saga_stock'),
    join('|', $stocked - $sold, 0, $sold), 'and the shared stock agrees');
is($worker->stop, 0, 'one worker served throughout');

done_testing();
