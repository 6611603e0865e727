# What an order's page says that the customer has paid, beside the providers' ledger, with the real worker.
use strict;
use warnings;

use List::Util          qw(sum0);
use Saga::Test          qw(:all);
use Saga::Test::Console qw(admit_staff);
use Saga::Test::ConsolePage;
use Saga::Test::Sandbox;
use Saga::Test::Shop;
use Test::More;

my $sandbox = Saga::Test::Sandbox->start;
my $shop    = Saga::Test::Shop->start_with('shop', $sandbox, settings => "reconcile_every = off\n");
my $console = Saga::Test::Console->start(admit_staff($shop->node));
my $page    = Saga::Test::ConsolePage->open_console($console);

# With no lookup and an hour between attempts, a lost reply stays in doubt.
my %options = (labels => { order => 'lax $.input.order' }, delay => '1 hour');
my %less    = (args   => { capture => { amount => 1400 } });
$shop->define('order',       'stripe',          %options, keys => { capture => { lookup => undef } });
$shop->define('less',        'stripe',          %options, %less);
$shop->define('packed',      'stripe',          %options, %less, pack => 1);
$shop->define('shipped',     'stripe_easypost', %options);
$shop->define('toss',        'toss',            %options, keys => { payment => { lookup => undef } });
$shop->define("$_-return",   "${_}_return",     %options, keys => { refund => { lookup => undef } }) for qw(stripe toss);

sub order {
    my ($definition, $id, $awaited, %input) = @_;
    $shop->order($definition, $id, amount => 6500, currency => 'USD', %input);
    return $shop->await_event($id, $awaited);
}

sub send_back {
    my ($provider, $id, $order, $awaited) = @_;
    my $payment = $shop->data($order, 'payment', 'id');
    $shop->order("$provider-return", $id, order => $order, order_id => $order, payment_intent => $payment, payment_key => $payment,
        amount => 500, currency => $provider eq 'toss' ? 'KRW' : 'USD');
    $shop->sql("SELECT saga_advance('$id', 'parcel', 'succeeded')");
    return $shop->await_event($id, $awaited // 'refund succeeded');
}

sub page_of {
    my ($id) = @_;
    $page->find($id);
    return $page->words('.paid p');
}

sub paid_is {
    my ($id, $words) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    like(page_of($id), $words, "$id: the page");
    my $payment = $shop->data($id, 'intent', 'id') || $shop->data($id, 'payment', 'payment_key', 'payload');
    my %sign    = (capture => 1, refund => -1, $shop->data($id, 'intent', 'id') ? () : (confirm => 1, cancel => -1));
    my @rows    = grep { $_->{object_id} eq $payment } @{ $sandbox->control(GET => '/ledger') };
    return is(0 + $page->words('.paid .amount') =~ s/\D//gr, sum0(map { ($sign{ $_->{action} } // 0) * $_->{amount} } @rows), "$id: the ledger");
}

order('order',  $_,          'capture succeeded') for qw(paid returned disputed unanswered-return);
order('order',  'declined',  'payment rejected', payment_method => 'pm_card_chargeDeclined');
order('less',   'in-part',   'capture succeeded');
order('packed', 'cancelled', 'capture succeeded');
$shop->sql(q{SELECT saga_cancel('cancelled')});
$shop->await_event('cancelled', 'payment.undo succeeded');

$sandbox->fault(saga_id => $_,      action => 'buy',    fault => 'decline') for qw(released stuck);
$sandbox->fault(saga_id => 'stuck', action => 'cancel', fault => 'error', status => 400, body => { error => { type => 'invalid_request_error' } });
order('shipped', 'released', 'payment.undo succeeded');
order('shipped', 'stuck',    'payment.undo rejected');
$sandbox->fault(saga_id => 'unanswered', action => 'capture', fault => 'drop_reply', times => 0);
order('order', 'unanswered', 'capture unknown');

for my $id (qw(toss-refunded toss-returned)) {
    $shop->toss_order('toss', $id);
    $shop->await_event($id, 'payment succeeded');
}
$sandbox->fault(saga_id => 'toss-unanswered', action => 'confirm', fault => 'drop_reply', times => 0);
$shop->toss_order('toss', 'toss-unanswered');
$shop->await_event('toss-unanswered', 'payment unknown');
$shop->sql(q{SELECT saga_cancel('toss-unanswered')});
$shop->await_event('toss-unanswered', 'payment.undo succeeded');

send_back('stripe', "return/$_", 'returned') for 1, 2;
send_back('toss',   'return/3',  'toss-returned');
$sandbox->fault(saga_id => 'unanswered-return', action => 'refund', fault => 'drop_reply', times => 0);
send_back('stripe', 'return/4', 'unanswered-return', 'refund unknown');

$shop->subscribe($_, copies => 2) for qw(stripe toss);
$sandbox->plant('refund', 'stripe', $_,              amount => 700) for qw(returned in-part);
$sandbox->plant('refund', 'toss',   'toss-refunded', amount => 5000);
$sandbox->control(POST => '/stripe/dispute', { payment_intent => $shop->data('disputed', 'payment', 'id') });
$shop->await_webhooks;

$page->sign_in('mina');
paid_is('paid',          qr/\A65.00 USD. 65.00 USD was charged, and nothing was refunded.\z/);
paid_is('declined',      qr/\A0.00 USD. Nothing was charged.\z/);
paid_is('released',      qr/\A0.00 USD. Nothing was charged.\z/);
paid_is('cancelled',     qr/\A0.00 USD. 14.00 USD was charged, and 14.00 USD was refunded/);
like($page->words('.summary'), qr/payment 65.00 USD. This was only authorized/, 'an authorization is not called a refund of its whole amount');
paid_is('toss-refunded', qr/\A40,000 KRW. 45,000 KRW was charged, and 5,000 KRW was refunded/);
paid_is('toss-returned', qr/\A44,500 KRW/);
paid_is('toss-unanswered', qr/\A0 KRW. Whatever was charged has been refunded/);
paid_is('stuck',         qr/\A0.00 USD. 65.00 USD is authorized, which only reserves it/);
like($page->words('.group.bad'), qr/The refund failed.*only reserved the money/, 'a failed release is no debt');
paid_is('in-part',       qr/\A7.00 USD. 14.00 USD was charged, and 7.00 USD was refunded/);
like($page->words('[data-effect=taken_back] > p'), qr/^capture 14.00 USD/m, 'a capture that was partly refunded does not stand whole');
paid_is('returned',      qr/\A48.00 USD. 65.00 USD was charged, and 17.00 USD was refunded/);
like($page->words('.group.back'), qr{return/1 refund 5.00 USD. This was refunded to the customer}, q{a return is given back in its order's summary});
is($page->text('.tree a'), "returned\nreturn/1\nreturn/2", 'and in its family');

like(page_of($_), qr/\ANot known. .* no final answer/, "$_: no sum while money may have moved") for qw(unanswered unanswered-return);
like(page_of('disputed'), qr/\ANot known. The reports do not tell/, 'nor during a dispute');
is(page_of('return/1'), q{}, 'nor of a return alone');

$shop->define('unlinked', 'stripe_return');
like(page_of('paid'), qr/A return without the label order=paid is not counted/, 'a sum that may lack a return says so');
$shop->sql(q{SELECT saga_erase('paid')});
is(page_of('paid'), q{}, 'erasure takes the sum away');

is_deeply($page->take_problems, [], 'no exception');
$page->stop;
$shop->finish;
