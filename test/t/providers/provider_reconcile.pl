# saga-worker --reconcile finds what lost webhooks did not tell, and nothing else.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $week    = 7 * 86_400;
my $sandbox = Saga::Test::Sandbox->start('--behind', $week + 60);
my $off     = "reconcile_every = off\n";
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => $off);
my $won     = '45000 KRW';
my $paid    = "authorize $won, capture $won";

$shop->define($_, $_, pack => 1) for qw(stripe toss);
$shop->define('held', 'stripe', pack => 1, without => 'capture');
for my $provider (qw(stripe toss)) {
    $shop->subscribe($provider, lose => \1);
}

# Places orders, which then wait to be packed.
sub pay {
    my ($provider, @saga_ids) = @_;
    for my $saga_id (@saga_ids) {
        if   ($provider eq 'toss') { $shop->toss_order('toss', $saga_id) }
        else                       { $shop->order($provider, $saga_id) }
    }
    $shop->await_event($_, $provider eq 'stripe' ? 'capture succeeded' : 'payment succeeded') for @saga_ids;
    return;
}

sub open_cases {
    return $shop->sql(q{SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_cases WHERE closed_at IS NULL});
}

# Ends the orders that have a case, so that the next part begins with none.
sub turn_back {
    my (@saga_ids) = @_;
    $shop->sql("SELECT saga_resolve('$_', 'payment', 'rejected', 'seen')") for @saga_ids;
    $shop->comes_to($_, 'CANCELLED payment_reversed', $_) for @saga_ids;
    return;
}

sub await_requests {
    my ($saga_id, $action) = @_;
    return poll("$action for $saga_id", sub { scalar $sandbox->requests($saga_id, action => $action) });
}

subtest 'a payment of last week that changed lately' => sub {
    pay('stripe', 'old-stripe', 'old-untouched');
    pay('toss',   'old-toss');
    pay('held',   'old-hold');
    $sandbox->control(POST => '/clock', { ms => 1000 * ($week + 60) });
    $sandbox->plant('refund', $_, "old-$_") for qw(stripe toss);
    is(open_cases(), q{}, 'with every webhook lost, nobody knows');
    cmp_ok($sandbox->control(GET => '/webhooks')->{lost}, '>', 0, 'and the sandbox has counted them');

    my $reads = $sandbox->requests('old-untouched');
    is($shop->reconcile('1 hour'), 'taken_back stripe old-hold, taken_back stripe old-stripe, taken_back toss old-toss',
        'the last hour shows the refunds and the lapsed authorization');
    is(scalar $sandbox->requests('old-untouched'), $reads, 'the unchanged one is not read');
    $shop->reaches('old-stripe', 'NEEDS_REVIEW payment_reversed', "$paid, refund $won",         'Stripe');
    $shop->reaches('old-toss',   'NEEDS_REVIEW payment_reversed', "confirm $won, cancel $won",  'Toss');
    $shop->reaches('old-hold',   'NEEDS_REVIEW payment_reversed', "authorize $won, lapse $won", 'the hold');
    turn_back(qw(old-stripe old-toss old-hold));
};

subtest 'orders that went as recorded' => sub {
    pay($_, "kept-$_", "returned-$_") for qw(stripe toss);
    $shop->order('stripe', 'declined', payment_method => 'pm_card_chargeDeclined');
    $shop->sql("SELECT saga_cancel('returned-$_')") for qw(stripe toss);
    $shop->comes_to("returned-$_", 'CANCELLED cancelled', $_) for qw(stripe toss);
    $shop->comes_to('declined', 'CANCELLED payment_rejected', 'a declined card');

    my $history = 'SELECT count(*) FROM saga_history';
    my $before  = $shop->sql($history);
    is($shop->reconcile('30 days ago'), q{},     'nothing is printed');
    is($shop->sql($history),            $before, 'or recorded');
};

subtest 'a part that is taken back' => sub {
    pay('stripe', qw(part-stripe disputed inquiry));
    pay('toss',   'part-toss');
    $sandbox->plant('refund', $_, "part-$_", amount => 1000) for qw(stripe toss);
    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $shop->data('disputed', 'intent', 'id') });
    $sandbox->control(POST => '/stripe/dispute', { payment_intent => $shop->data('inquiry', 'intent', 'id'), inquiry => \1 });
    is($shop->reconcile('1h'),
        'reversed stripe inquiry, reversed stripe part-stripe, reversed toss part-toss, taken_back stripe disputed',
        'is a reversal, as by webhook');
    is(open_cases(), 'disputed inquiry part-stripe part-toss', 'each has a case');
    is($shop->data('part-stripe', 'payment', 'amount', 'error'), 1000, 'which says how much');

    $shop->sql(q{SELECT saga_resolve(saga_id, 'payment', 'succeeded', 'goodwill') FROM saga_cases WHERE closed_at IS NULL});
    $shop->reconcile('1h');
    is(open_cases(), q{}, 'what an operator has let pass stays so');
};

subtest 'a refund that did come by webhook' => sub {
    pay($_, "told-$_") for qw(stripe toss);
    for my $provider (qw(stripe toss)) {
        $shop->subscribe($provider, lose => \0);
        $sandbox->plant('refund', $provider, "told-$provider");
        $shop->await_webhooks;
        $shop->subscribe($provider, lose => \1);
        $shop->sql("SELECT saga_resolve('told-$provider', 'payment', 'succeeded', 'goodwill')");
    }
    $shop->reconcile('1h');
    is($shop->cases("told-$_"), 'conflict payment', "$_: gets no second case") for qw(stripe toss);
};

# What stays taken back is printed each time.
sub news {
    return join ', ', grep { !/^taken_back \w+ (?:disputed|told-)/ } split /, /, $shop->reconcile('1h');
}

subtest 'a charge that lands after its order was cancelled' => sub {
    $sandbox->fault(saga_id => 'late-toss', action => 'confirm', fault => 'drop_request', times => 0);
    $shop->toss_order('toss', 'late-toss');
    await_requests('late-toss', 'confirm');
    $shop->sql(q{SELECT saga_cancel('late-toss')});
    $shop->reaches('late-toss', 'CANCELLED cancelled', q{}, 'the order');
    $sandbox->plant('charge', 'toss', 'late-toss');
    is(news(), 'unrecorded toss late-toss', 'is found');
    $shop->await_event('late-toss', 'payment.undo succeeded');
    is($sandbox->ledger('late-toss'), "confirm $won, cancel $won", 'and returned');

    # A cancelled intent cannot be paid, so this takes an operator who wrongly says that it is cancelled.
    $sandbox->fault(saga_id => 'late-stripe', action => 'cancel', fault => 'decline');
    $shop->order('stripe', 'late-stripe', payment_method => 'pm_card_threeDSecure2Required');
    $shop->await_event('late-stripe', 'payment pending');
    $shop->sql(q{SELECT saga_cancel('late-stripe')});
    $shop->await_event('late-stripe', 'payment.undo rejected');
    $shop->sql(q{SELECT saga_resolve('late-stripe', 'payment.undo', 'succeeded', 'cancelled by hand')});
    $shop->comes_to('late-stripe', 'CANCELLED cancelled', 'at Stripe');
    $sandbox->plant('charge', 'stripe', 'late-stripe');
    is(news(), 'unrecorded stripe late-stripe', 'is found too');
    $shop->await_event('late-stripe', 'payment.undo succeeded');
    is($sandbox->ledger('late-stripe'), "authorize $won, cancel $won", 'and voided');
};

subtest 'a refund that fails after it was counted' => sub {
    my $account = { bank => '20', accountNumber => '1', holderName => 'Buyer' };
    $shop->toss_order('toss', 'bounced', checkout => { virtual_account => \1 }, refund_account => $account);
    $shop->await_event('bounced', 'payment pending');
    unlike(news(), qr/bounced/, 'a deposit that is awaited is no finding');
    $sandbox->settle('bounced', 1);
    $shop->await_event('bounced', 'payment succeeded');
    $shop->sql(q{SELECT saga_cancel('bounced')});
    $shop->comes_to('bounced', 'CANCELLED cancelled', 'the order');
    $sandbox->control(POST => '/toss/reverse', { orderId => 'bounced' });
    like(news(), qr/not_undone toss bounced/, 'is found');
    ok($shop->cases('bounced'), 'and has a case');
};

subtest 'our own refund, while an earlier step waits for its undo' => sub {
    $shop->define('slow', 'stripe', pack => 1, delay => '1 hour');
    $shop->order('slow', 'undoing');
    $shop->await_event('undoing', 'capture succeeded');
    $sandbox->fault(saga_id => 'undoing', action => 'refund', fault => 'pending');
    $shop->sql(q{SELECT saga_cancel('undoing')});
    $shop->await_event('undoing', 'capture.undo pending');
    $sandbox->settle('undoing', 1);
    unlike(news(), qr/undoing/, 'is no finding');
    is($shop->cases('undoing'), q{}, 'and no case');
};

subtest 'payments that no saga here has' => sub {
    my $other = Saga::Test::Shop->start_with('other', $sandbox, settings => $off);
    $other->define($_, $_, pack => 1) for qw(stripe toss);
    $other->order('stripe', 'kept-stripe');
    $other->toss_order('toss', 'their-toss');
    $other->await_event('kept-stripe', 'capture succeeded');
    $other->await_event('their-toss',  'payment succeeded');

    my %payment = (amount => 5000, currency => 'usd', payment_method => 'pm_card_visa', confirm => 'true');
    my $marked  = sub {
        my ($saga_id, %more) = @_;
        my $effect = "$saga_id-payment-020123456789abcdef";
        my %marks  = (id => $saga_id, command => 'payment', effect_id => $effect, key => "$effect-d1", %more);
        return $sandbox->stripe(POST => 'payment_intents', %payment, map { ("metadata[saga_$_]" => $marks{$_}) } keys %marks);
    };
    $sandbox->stripe(POST => 'payment_intents', %payment);
    $marked->('by-0.1.0');
    $marked->('odd', effect_id => 'x' x 500);
    my $strangers = sub {
        join ', ', grep { /^(?:orphan|unowned|exit)/ } split /, /, news();
    };
    is($strangers->(), 'unowned stripe, unowned toss', 'those that might be ours are printed, and others are not');
    is($shop->sql('SELECT count(*) FROM saga_orphans'), 0, 'none is an orphan');

    my $installation = $shop->sql('SELECT saga_installation()');
    my $ours         = $sandbox->stripe(GET => 'payment_intents/' . $shop->data('kept-stripe', 'intent', 'id'));
    is($ours->{metadata}{saga_installation}, $installation, 'the worker marks its intents with the installation');
    my $lost = $marked->('lost', installation => $installation);
    is($strangers->(), 'orphan stripe, unowned stripe, unowned toss', 'one with that mark and no saga');
    is($shop->sql('SELECT reference FROM saga_orphans'), $lost->{id}, 'is an orphan');
    $sandbox->plant('refund', 'stripe', 'lost', amount => 100);
    like($strangers->(), qr/orphan/, 'while a part of it stands');
    $sandbox->plant('refund', 'stripe', 'lost');
    news();
    is($shop->sql('SELECT count(*) FROM saga_orphans'), 0, 'and no longer');

    pay('stripe', 'unmarked');
    $sandbox->stripe(POST => 'payment_intents/' . $shop->data('unmarked', 'intent', 'id'), 'metadata[saga_installation]' => q{});
    $sandbox->plant('refund', 'stripe', 'unmarked');
    like(news(), qr/taken_back stripe unmarked/, 'a payment of ours with the marks of 0.1.0 is checked');

    # From here on the two databases are shards of one shop.
    my $shards = "[database a]\n[database b]\nconninfo = \"${\ $other->node->connstr('postgres')}\"\n";
    $other->sql(q{SELECT saga_define('plain', '{"steps": [{"name": "a", "queue": "a", "pivot": true}]}')});
    $other->order('stripe', 'on-b');
    $other->await_event('on-b', 'capture succeeded');
    $sandbox->plant('refund', 'stripe', 'on-b');
    $marked->('lost-on-b', installation => $other->sql('SELECT saga_installation()'));
    my $found = $shop->reconcile('1h', before => $shards);
    like($found, qr/taken_back stripe on-b/, 'with shards, each saga is found in its own');
    is($other->cases('on-b'), 'conflict payment', 'and gets its case there');
    unlike($found, qr/unowned toss/, 'a Toss payment too');
    my $orphans = 'SELECT string_agg(effect_id, $$ $$) FROM saga_orphans';
    is($shop->sql($orphans) . $other->sql($orphans), 'lost-on-b-payment-020123456789abcdef', 'the one orphan is listed once');
    is($other->sql(q{SELECT disposition FROM saga_start_many('[{"definition": "plain", "saga_id": "lost-on-b"}]')}),
        'invalid', 'and its own shard does not start it again');

    $other->worker->stop;
    $other->node->stop;
    like($shop->reconcile('1h', before => $shards), qr/^exit 1: .*database b/s, 'with a shard down, nothing is judged');
};

subtest 'the command line' => sub {
    my $line = qr/^taken_back\tstripe\tdisputed\tdisputed-payment-\w{18}\tpi_\d+$/m;
    my $run  = sub {
        my (@arguments) = @_;
        my $process = $shop->run_worker(settings => "reconcile_rate = 1000\n", arguments => \@arguments);
        return $process->finish . q{ } . $process->output;
    };
    like($run->('--reconcile', '--since', $shop->sql(q{SELECT now() - interval '1 hour'})), $line, 'a time from psql');
    like($run->('--reconcile', '--since', $_), qr/^2 .*--since takes/, "--since $_") for qw(soon 2 2999-01-01 2026-13-45);
    like($run->('--reconcile'), qr/^2 .*go together/, '--reconcile alone');
    like($shop->reconcile('1h', env => { STRIPE_API_KEY => 'sk_wrong_key' }), qr/exit 1: .*did not accept api_key/s, 'a wrong key');

    $sandbox->fault(saga_id => 'disputed', action => 'retrieve', fault => 'error', status => 500, times => 0);
    like($shop->reconcile('1h'), qr/taken_back stripe told-stripe.*unreadable stripe.*exit 1/,
        'a payment that Stripe cannot show holds up no other, and fails the command');
};

$shop->finish;
