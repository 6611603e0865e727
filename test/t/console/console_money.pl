# What a saga's page says about its money, its family and its history.
use strict;
use warnings;

use Saga::Test          qw(:all sql);
use Saga::Test::Console qw(start_shop);
use Saga::Test::ConsolePage;
use Test::More;

my $node    = start_shop('main');
my $console = Saga::Test::Console->start($node);
my $page    = Saga::Test::ConsolePage->open_console($console);

sub summary_of {
    my ($id) = @_;
    $page->find($id);
    return $page->words('.summary h3, .summary li > *');
}

sql(<<'SQL');
    SELECT saga_define('sale', '{"amount": "$.input.amount", "currency": "$.input.currency", "labels": {"shop": "lax $.input.shop"}, "steps": [
        {"name": "intent", "queue": "payments", "action": "create", "undo": null, "args": {"amount": "$.input.amount"}},
        {"name": "payment", "queue": "payments", "undo": "refund", "on_reject": {"wait": "1 hour"}, "state": "PAID",
         "args": {"amount": "$.input.amount", "currency": "$.input.currency", "card": "lax $.input.card"}},
        {"name": "shipping", "queue": "shipping", "pivot": true, "args": {}},
        {"name": "capture", "queue": "payments", "args": {"amount": "$.input.amount", "currency": "$.input.currency"}}]}');
    CREATE FUNCTION placed(id text, amount numeric DEFAULT 1999, currency text DEFAULT 'USD') RETURNS void LANGUAGE sql AS $$
        SELECT saga_start('sale', id, jsonb_build_object('amount', amount, 'currency', currency, 'shop', 'seoul'));
        SELECT saga_advance(id, 'intent', 'succeeded');
    $$;
    CREATE FUNCTION paid(id text, amount numeric DEFAULT 1999, currency text DEFAULT 'USD') RETURNS void LANGUAGE sql AS $$
        SELECT placed(id, amount, currency);
        SELECT saga_advance(id, 'payment', 'succeeded');
    $$;
SQL
$page->sign_in('mina');

subtest 'amounts' => sub {
    for my $case ([ 1999, 'usd', '19.99 USD' ], [ 45_000, 'KRW', '45,000 KRW' ], [ 12_050, 'KWD', '12.050 KWD' ], [ 5, 'EUR', '0.05 EUR' ],
        [ 150_000_000, 'IDR', '1,500,000.00 IDR' ], [ '9007199254740993', 'USD', '90,071,992,547,409.93 USD' ])
    {
        my ($units, $currency, $words) = @{$case};
        sql("SELECT paid('a-$units', $units, '$currency')");
        like(summary_of("a-$units"), qr/^Stands\npayment \Q$words\E[.] It took effect[.]\z/m, "$units $currency in a step");
        is($page->words('#amount'), $words, 'and as the amount of the order');
    }
    sql(q{SELECT saga_start('order', 'plain', '{"amount": 19.99, "currency": "USD"}')});
    $page->find('plain');
    is($page->words('#amount'), '19.99 USD (as written)', 'an amount that is not in minor units is not converted');
};

subtest 'a cancelled order' => sub {
    sql(<<'SQL');
        SELECT paid(id), saga_cancel(id) FROM unnest('{refunded, written-off, refunding, voided}'::text[]) id;
        SELECT saga_advance('refunded', 'payment.undo', 'succeeded');
        SELECT saga_advance('voided', 'payment.undo', 'succeeded', '{"status": "canceled"}');
        SELECT saga_advance('written-off', 'payment.undo', 'rejected', '{"error": "the card is closed"}');
        SET ROLE mina;
        SELECT saga_resolve('written-off', 'payment.undo', 'accept', 'the buyer has gone');
SQL
    like(summary_of('refunded'), qr/\AGiven back\npayment 19.99 USD. The refund went through.\nNothing stands\nshipping/, 'a refund that was paid');
    is($page->text('.node.undo.back'), '↩refunddone', 'is done');
    like($page->text('.callout h2'), qr/Cancelled, because a cancel was asked for/, 'the page says why');
    like(summary_of('voided'),       qr/released, so the money was never taken/,    'an authorization that was released');
    like(summary_of('refunding'),    qr/\ANot yet given back\n.*is not confirmed/,  'a refund that is under way');

    my $summary = summary_of('written-off');
    like($summary, qr/\ANot given back\npayment 19.99 USD. The refund was written off/,                     'one that was written off');
    like($summary, qr/The refund was refused: the card is closed\n.*mina chose accept: the buyer has gone/, 'with why, and by whom');
    is($page->text('.node.undo.bad small'), 'written off', 'has another word and colour');
    like($page->text('details[open] pre'), qr/\A[^a-z]*error": "the card is closed"[^a-z]*\z/, 'its error is unfolded');
    is_deeply([ grep { !/\b20\d\d\b.*\d\d:\d\d:\d\d/ } @{ $page->texts('main time') } ], [], 'every time has its date');
    $page->resize(1280, 1300);
    $page->keep_picture('written-off');

    sql(q{SELECT saga_erase('written-off')});
    like(summary_of('written-off'), qr/\ANot given back\npayment. The refund was written off/, 'that is still told after an erasure');
    like($page->text('.summary .hint'), qr/customer data was erased/, 'which the summary');
    like($page->text('.timeline'),      qr/Its input was erased/,     'and the timeline name');
};

subtest 'money that was never taken, or is in doubt' => sub {
    sql(<<'SQL');
        SELECT paid(id), saga_advance(id, 'shipping', 'succeeded') FROM unnest('{free, unsure}'::text[]) id;
        SELECT saga_advance('free', 'capture', 'rejected', '{"code": "not_authorized"}'), saga_resolve('free', 'capture', 'accept', 'a gift');
        SELECT saga_advance('unsure', 'capture', 'unknown');
        SELECT placed('safe'), saga_advance('safe', 'payment', 'unknown'), saga_cancel('safe'), saga_advance('safe', 'payment.undo', 'succeeded');
SQL
    like(summary_of('free'), qr/\ANever done\ncapture 19.99 USD. It never took effect.*\n.*not_authorized/, 'a capture that was accepted');
    is($page->text('.node.bad'), '✕capturenever done', 'does not look like a success');
    like(summary_of('unsure'), qr/\AIn doubt\ncapture 19.99 USD. Nobody knows/,      'one with no answer');
    like(summary_of('safe'),   qr/\ANothing stands\npayment .* sent to be safe/, 'an undo of what may never have happened is no refund');
    $page->go('#/');
    is($page->words('#table-risk td'), "in doubt\n19.99 USD\n1", 'the overview has the money in doubt');
    $page->follow('#table-risk a');
    is($page->text('tbody .id'), 'unsure', 'and leads to its saga');
};

subtest 'refunds in a dashboard' => sub {
    sql(<<'SQL');
        SELECT paid('part'), paid('toss', 45000, 'KRW'), paid('krona', 3000, 'ISK');
        SELECT saga_advance('part', 'payment', 'reversed', jsonb_build_object('id', id, 'amount', amount, 'currency', 'usd'), event_id => id)
        FROM (VALUES ('re_1', 500), ('re_2', 250)) refunds (id, amount);
        SELECT saga_resolve('part', 'payment', 'succeeded', 'goodwill');
        SELECT saga_advance('toss', 'payment', 'reversed', '{"status": "PARTIAL_CANCELED", "amount": 45000, "balance": 40000, "currency": "KRW"}');
        SELECT saga_advance('krona', 'payment', 'reversed', '{"id": "re_3", "amount": 100000, "currency": "isk"}');
SQL
    my $summary = summary_of('part');
    like($summary, qr/\AChanged at the provider\npayment 19.99 USD/, 'a payment that was partly refunded does not stand whole');
    like($summary, qr/a refund of 5.00 USD\n.*a refund of 2.50 USD\n.*goodwill/,       'each refund is named');
    like(summary_of('toss'),  qr/a refund, with 40,000 KRW left/,           'Toss tells what is left');
    $page->open_dialog('resolve');
    like($page->text('.choice.bad:has([value=retry])'), qr/charged the whole amount again/, 'a retry of it is called what it is');
    $page->press('Escape');
    $page->wait_until('!all("dialog").length');
    like(summary_of('krona'), qr/payment 3,000 ISK.*\n.*a refund of 1,000 ISK/, 'Stripe has units of its own');
    sql(q{SELECT saga_cancel('part'), saga_advance('part', 'payment.undo', 'succeeded')});
    like(summary_of('part'), qr/\AGiven back\n.*went through, for what was left/, 'the undo returns the rest');
};

subtest 'a second card, and a second charge' => sub {
    sql(q{SELECT placed('cards'), saga_advance('cards', 'payment', 'rejected', '{"code": "card_declined"}')});
    like(summary_of('cards'),     qr/\ANothing stands\npayment 19.99 USD. It was refused/, 'a declined card');
    like($page->text('.callout'), qr/waiting for another try/,                             'waits for another');
    sql(q{SELECT placed('gave-up'), saga_advance('gave-up', 'payment', 'rejected'), saga_cancel('gave-up')});
    like(summary_of('gave-up'), qr/was refused, so its undo only closes it/, 'the undo of a declined card is no refund');
    sql(<<'SQL');
        SELECT saga_amend('cards', '{"card": "amex"}');
        SELECT saga_advance(saga_id, command, 'succeeded', attempt => attempt) FROM saga_claim('{payments}', 100) WHERE saga_id = 'cards';
SQL
    like(summary_of('cards'), qr/^Stands\npayment 19.99 USD. It took effect.\n.*A try was refused: card_declined\z/m, 'the second card is one payment');
    like($page->text('.event b'),          qr/The input was amended/, 'the timeline has the amendment');
    like($page->text('details[open] pre'), qr/"card": "amex"/,        'and its patch');

    sql(<<'SQL');
        SELECT saga_reconcile('payments', jsonb_agg(jsonb_build_object('effect_id', effect_id, 'stands', true, 'reference', reference)), clock_timestamp())
        FROM saga_steps, unnest('{pi_1, pi_2}'::text[]) reference WHERE saga_id = 'cards' AND step = 'payment';
SQL
    like(summary_of('cards'),     qr/\AIn doubt\n.*The provider showed it twice/s, 'a double charge');
    like($page->text('.event b'), qr/payment stands twice at the provider/,        'is in the timeline too');
};

subtest 'a family' => sub {
    sql(<<'SQL');
        SELECT saga_define('carrier', '{"steps": [{"name": "label", "queue": "shipping", "pivot": true}]}');
        SELECT saga_define('parcel', '{"amount": "$.input.amount", "currency": "USD", "steps": [
            {"name": "fee", "queue": "payments", "undo": "refund", "args": {"amount": "$.input.amount"}},
            {"name": "ship", "saga": "carrier", "pivot": true}]}');
        SELECT saga_define('cart', '{"labels": {"shop": "$.input.shop"}, "steps": [
            {"name": "parcels", "saga": "parcel", "each": "$.input.parcels", "require": "any", "pivot": true}]}');
        SELECT saga_start('cart', 'cart-1', '{"shop": "Busan", "parcels": [{"amount": 6000}, {"amount": 3000}]}');
        SELECT saga_advance('cart-1~>parcels.' || n, 'fee', 'succeeded') FROM generate_series(0, 1) n;
        SELECT saga_advance(saga_id, 'label', CASE parent_id WHEN 'cart-1~>parcels.0' THEN 'succeeded' ELSE 'rejected' END)
        FROM saga_instances WHERE definition = 'carrier';
        SELECT saga_advance('cart-1~>parcels.1', 'fee.undo', 'rejected');
        SELECT saga_start('cart', 'cart-2', jsonb_build_object('shop', 'x', 'parcels', jsonb_agg('{"amount": 1}'::jsonb))) FROM generate_series(1, 120);
SQL
    like(summary_of('cart-1'), qr/\ANot given back\ncart-1~>parcels.1 fee 30.00 USD. The refund failed/, q{a child's refund is in its parent's summary});
    is($page->text('.callout.bad a'), 'cart-1~>parcels.1', 'and so is its case');
    like($page->text('.event b'), qr/parcels started its children\nparcels has a child that completed/, 'the timeline tells of the children');
    is($page->text('.facts .labels'), 'shop=Busan', 'the labels');
    $page->keep_picture('family');

    $page->follow('.tree ul ul a');
    is_deeply([ map { $page->text(".tree > $_ > .member > a") } 'li', 'li > ul > li', 'li > ul > li > ul > li' ],
        [ 'cart-1', "cart-1~>parcels.0\ncart-1~>parcels.1", sql(q{SELECT saga_id FROM saga_instances WHERE definition = 'carrier' ORDER BY 1}) ],
        'a grandchild shows the whole tree');
    is($page->text('.member[aria-current] a'), $page->text('h1'), 'and its own place');

    $page->find('cart-2');
    like($page->text('.summary .hint'), qr/too large to sum up whole/, 'a summary that leaves children out says so');
    $page->follow('.tree li > a');
    is($page->text('.pager .muted'), '1 to 50 of 120', 'and all are listed');
};

subtest 'a reader' => sub {
    $page->follow('#sign-out');
    $page->sign_in('ana');
    like(summary_of('cards'), qr/\AIn doubt\npayment[.] /, 'sees what stands');
    is($page->words('#amount'), '19.99 USD', 'and the amount of the order');
    unlike($page->text('main'), qr/card_declined|amex|erased/, 'but no data');
};

is_deeply($page->take_problems, [], 'no exception');
$page->stop;

done_testing;
