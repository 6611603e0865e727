# What an analyst sees of real orders, beside the providers' ledger.  Then the examples of docs/monitoring.md on them.
use strict;
use warnings;

use List::Util qw(sum0 uniq);
use Saga::Test qw(:all);
use Saga::Test::Page;
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $sandbox = Saga::Test::Sandbox->start;
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => "reconcile_every = off\n");
$shop->sql(q{CREATE ROLE analyst LOGIN; SELECT saga_grant('analyst', 'reader')});

sub analyst {
    my ($query) = @_;
    return $shop->node->safe_psql('postgres', $query, extra_params => [qw(-U analyst)]);
}

# With no lookup, no webhook and an hour between attempts, a lost reply stays in doubt.
my %options = (labels => { channel => 'lax $.input.channel' }, delay => '1 hour');
my $blind   = { lookup => undef };
$shop->define('order',  'stripe_second_card', %options, keys => { payment => $blind, capture => $blind });
$shop->define('return', 'stripe_return',      %options, keys => { refund  => $blind });
$shop->define('toss',   'toss',               %options);
$shop->define('no_amount', 'stripe');
$shop->sql(<<'SQL');
SELECT saga_define('parcel', '{"amount": "$.input.amount", "steps": [
    {"name": "stock", "hold": "$.input.items"}, {"name": "sold", "confirm": "stock"},
    {"name": "label", "queue": "shipping", "pivot": true, "retry": {"delay": "1 hour", "max_delay": "1 hour"}}]}');
SELECT saga_define('cart', jsonb_insert(jsonb_set(definition #- '{steps,4,pivot}' #- '{steps,3}' #- '{steps,0}',
                                                  '{steps,2,args,amount}', '"$.results.parcels.amount"'), '{steps,2}',
                                        '{"name": "parcels", "saga": "parcel", "each": "$.input.parcels", "require": "any", "pivot": true}'))
FROM saga_definitions WHERE name = 'order';
SQL

sub order {
    my ($id, $channel, $amount, $awaited, %input) = @_;
    $shop->order(delete $input{definition} // 'order', $id, channel => $channel, amount => $amount, first_amount => $amount, currency => 'USD', %input);
    return $shop->await_event($id, $awaited);
}

sub lose_reply {
    my ($id, $action) = @_;
    return $sandbox->fault(saga_id => $id, action => $action, fault => 'drop_reply', times => 0);
}

my @declined = (payment_method => 'pm_card_chargeDeclined');
my @sold_out = (items          => [ { sku => 'SKU-B', quantity => 1 } ]);
my @cart     = (definition => 'cart', parcels => [ { amount => 6000, items => [ { sku => 'SKU-A', quantity => 1 } ] }, { amount => 3000, @sold_out } ]);

order($_, 'web', 1999, 'capture succeeded') for qw(paid returned);
order($_, 'app', 8000, 'capture succeeded') for qw(goodwill erased);
order('declined', 'web', 1200, 'payment rejected',   @declined);
order('sold-out', 'web', 1300, 'inventory rejected', @sold_out);
order('at-bank',  'app', 1400, 'payment pending',    payment_method => 'pm_card_threeDSecure2Required');
order('old',      'web', 1500, 'capture succeeded',  definition     => 'no_amount');
order('cart',     'web', 9000, 'capture succeeded',  @cart);
$shop->toss_order('toss', 'toss-order');
$shop->await_event('toss-order', 'payment succeeded');

lose_reply('unanswered', 'confirm');
order('unanswered', 'app', 2000, 'payment unknown', currency => 'EUR');

lose_reply('second-card', 'capture');
order('second-card', 'web', 4500, 'payment rejected', @declined);
$shop->amend('second-card', payment_method => 'pm_card_visa', amount => 3000);
$shop->await_event('second-card', 'capture unknown');

lose_reply('returned', 'refund');
$shop->order('return', 'return/1', payment_intent => $shop->data('returned', 'payment', 'id'), amount => 500, currency => 'USD');
$shop->sql(q{SELECT saga_advance('return/1', 'parcel', 'succeeded'), saga_erase('erased')});
$shop->await_event('return/1', 'refund unknown');

$shop->subscribe($_, copies => 2) for qw(stripe toss);
$sandbox->plant('refund', 'stripe', $_, amount => 700) for qw(goodwill goodwill cart old);
$sandbox->plant('refund', 'stripe', 'erased');
$sandbox->plant('refund', 'toss', 'toss-order', amount => 5000);
$shop->await_webhooks;

sub in_ledger {
    my ($id, $action) = @_;
    my @rows = $sandbox->rows('/ledger', $id, action => $action);
    return join q{|}, sum0(map { $_->{amount} } @rows), uniq map { $_->{currency} } @rows;
}

is_deeply(
    { map { split /[|]/, $_, 2 } split /\n/, analyst('SELECT saga_id, situation, amount, currency FROM saga_money_at_risk') },
    {
        unanswered    => 'in_doubt|' . in_ledger('unanswered',  'authorize'),
        'second-card' => 'in_doubt|' . in_ledger('second-card', 'capture'),
        'return/1'    => 'in_doubt|' . in_ledger('returned',    'refund'),
        'toss-order'  => 'in_review|' . in_ledger('toss-order', 'confirm'),
        old           => 'in_review||',
        map { $_ => 'in_review|' . in_ledger($_, 'capture') } qw(goodwill erased cart),
    },
    'each amount at risk is the one that the provider moved'
);

my @orders = split /\n/, analyst(q{SELECT saga_id FROM saga_instances WHERE definition = 'order'});

sub orders_with {
    my ($action) = @_;
    return scalar grep { $sandbox->rows('/ledger', $_, action => $action) } @orders;
}

is(analyst(q{SELECT sum(passed) + 1 FROM saga_funnel WHERE definition = 'order' AND step = 'payment'}),
    orders_with('authorize'), 'the funnel has every authorization but the one in doubt');
is(analyst(q{SELECT sum(effects) + 1 FROM saga_effects WHERE definition = 'order' AND step = 'payment'}),
    orders_with('authorize'), 'and so has saga_effects, refunded or not');
is(analyst(q{SELECT sum(completed) + 1 FROM saga_completion WHERE definition = 'order'}),
    orders_with('capture'), 'the completed orders are those captured, but for the one in doubt');
unlike(analyst('TABLE saga_money_at_risk; TABLE saga_funnel; TABLE saga_completion; TABLE saga_effects'),
    qr/김민준|pm_card|pi_\d/, 'an analyst sees nothing of inputs or results');

my $page = Saga::Test::Page->new('docs/monitoring.md');

my $promtool = start_program([ qw(promtool check config --syntax-only), temp_file($page->take('yaml')) ]);
is($promtool->finish, 0, q{promtool accepts the page's configuration}) or diag $promtool->output;

# Times vary, so any will do.
my ($timed) = grep { $_->{code} =~ /p95/ } $page->blocks_left;
my $printed = analyst("\\a\n\\t off\n\\pset footer off\n" . $page->take('sql', qr/p95/));
s/ *\d+[.]\d\d\b/ time/g for $printed, $timed->{shown};
Saga::Test::Page::compare($timed, $printed);

$page->follow(q{}, node_env($shop->node), PGUSER => 'analyst');
$page->all_ran;

$shop->finish;
