# The console's page, as an operator and a reader use it in headless Chromium.
use strict;
use warnings;

use Saga::Test qw(:all sql);
use Saga::Test::Console qw(start_shop);
use Saga::Test::ConsolePage;
use Test::More;

my $node    = start_shop('main');
my $console = Saga::Test::Console->start($node);
my $browser = Saga::Test::ConsolePage->open_console($console);
my $markup  = q{<img src=x onerror="document.title=1"> &amp; #/?id=1 주문};

sub last_decision {
    my ($id) = @_;
    return sql("SELECT event, actor, data #>> '{}' FROM saga_history JOIN saga_data USING (saga_id, version)"
            . " WHERE kind = 'note' AND saga_id = ${\ literal($id)} ORDER BY version DESC LIMIT 1");
}

sub page_is_dark {
    return $browser->evaluate('getComputedStyle(document.body).backgroundColor.match(/\d+/g).every(v => v < 64) + 0');
}

sql(<<"SQL");
    SELECT stuck('o-1'), stuck(${\ literal($markup)}, ${\ literal({ name => $markup })});
    SELECT saga_start('order', 'o-2'), saga_start('order', 'o-3');
    SELECT report('o-3', 'payments', 'payment', 'succeeded'), report('o-3', 'shipping', 'shipping', 'succeeded');
    SELECT saga_start('trip', 't-1'), saga_advance('t-1', 'quote', 'succeeded', '{}');
    SELECT saga_start('order', 'gone-' || n), saga_cancel('gone-' || n) FROM generate_series(1, 60) n;
SQL

subtest 'signing in, and the overview' => sub {
    $browser->type('mina');
    $browser->type_in('[name=password]', 'wrong');
    $browser->press('Enter');
    $browser->wait_for('[role=alert]', 'The role or the password is wrong.');
    $browser->type('mina-secret');
    $browser->enter;
    is($browser->text('#who'), 'mina on postgres', 'the second try needs only the password');
    is_deeply($browser->texts('.tile strong'), [ 5, 3, 0, 60 ], 'unfinished, cases, completed and cancelled');
    like($browser->text('.health .bad b'), qr/\Acases\n(queues\n)?sweep\z/, 'the failing checks');
    $browser->tab_to('#chart');
    $browser->press('ArrowLeft');
    like($browser->text('.readout'), qr/: 0 completed, \d+ cancelled/, 'the keyboard reads the chart');
    $browser->keep_picture('overview');
    $browser->follow('#backlog-order-NEEDS_REVIEW');
    is_deeply($browser->texts('tbody a'), [ 'o-1', $markup ], 'a row of the backlog leads to its sagas');
};

subtest 'light and dark' => sub {
    $browser->prefer_scheme('light');
    is(page_is_dark(), 0, 'light');
    $browser->prefer_scheme('dark');
    is(page_is_dark(), 1, 'and dark follow the system');
    $browser->keep_picture('sagas-dark');
    $browser->click('#theme');
    is(page_is_dark(), 0, 'unless one is chosen');
};

subtest 'paging and search' => sub {
    $browser->follow('header nav a[href="#/sagas"]');
    my @ids = @{ $browser->texts('tbody a') };
    is(scalar @ids, 50, 'a page has 50 sagas');
    $browser->follow('#next');
    is(join("\n", sort @ids, @{ $browser->texts('tbody a') }), sql('SELECT saga_id FROM saga_instances ORDER BY 1'),
        'the next has the rest');
    is($browser->text('.pager > *'), "51 to 65 of 65\nPrevious", 'and is the last');
    $browser->follow('#previous');
    is_deeply($browser->texts('tbody a'), \@ids, 'Previous leads back');
    $browser->follow('#next');
    $browser->type_in('#filter-state', 'ACCEPTED');
    $browser->enter;
    is_deeply($browser->texts('tbody a'), [qw(o-2 t-1)], 'a filter starts from the first page');

    $browser->find('o-');
    is_deeply($browser->texts('tbody a'), [qw(o-1 o-2 o-3)], 'the beginning of an id');
    $browser->find(' gone-1 ');
    is($browser->text('h1'), 'gone-1', 'a whole id, pasted with spaces');
    $browser->find(sql(q{SELECT reference FROM saga_instances WHERE saga_id = 'o-3'}));
    is($browser->text('h1'), 'o-3', q{a customer's reference});
    $browser->find('nothing');
    like($browser->text('.empty'), qr/No saga matches/, 'nothing');
};

subtest 'a saga whose id, input, owner and note look like markup' => sub {
    $browser->find($markup);
    is($browser->text('h1'), $markup, 'the id');
    is_deeply(
        $browser->texts('.node b, .node small'),
        [ payment => 'succeeded', refund => 'failed', shipping => 'rejected', receipt => 'not started' ],
        'the diagram');
    is_deeply($browser->texts('td b'), [qw(payment payment.undo shipping)], 'the commands');
    is_deeply($browser->texts('.event b'), [ 'Started', 'payment succeeded', 'shipping was refused', 'payment.undo was refused' ],
        'the timeline');
    like($browser->text('pre'), qr/"name": "<img src=x/, 'the input');

    $browser->open_dialog('assign');
    $browser->evaluate('document.activeElement.select()');
    $browser->type($markup);
    $browser->type_in('[name=note]', $markup);
    $browser->decide;
    is(last_decision($markup),       "assigned|mina|$markup", 'it is assigned');
    is($browser->text('blockquote'), $markup,                 'the note');
    is($browser->texts('dd')->[2],   $markup,                 'the owner');
    is_deeply($browser->texts('main img, #notice img'), [], 'none has become an element');
    $browser->keep_picture('saga');
};

subtest 'resolving by keyboard' => sub {
    $browser->tab_to('header nav a[href="#/review"]');
    $browser->enter;
    is_deeply($browser->texts('tbody a'), [ 'o-1', $markup, 't-1' ], 'the oldest case is first');
    $browser->open_dialog('resolve');
    $browser->press('Escape');
    is($browser->evaluate('document.activeElement.ariaLabel'), 'Resolve o-1', 'Escape returns to the button');

    $browser->open_dialog('resolve');
    $browser->press('ArrowDown');
    $browser->confirm;
    is($browser->evaluate('document.activeElement.name'), 'note', 'a note is asked for');
    $browser->type('refunded by hand');
    $browser->decide;
    is(last_decision('o-1'), 'resolved_succeeded|mina|refunded by hand', 'and settles it');
    like($browser->text('#notice'), qr/o-1 is CANCELLED/, 'and the page says so');
};

subtest 'cancelling, and correcting a result' => sub {
    $browser->find('o-2');
    $browser->open_dialog('cancel');
    $browser->type_in('[name=note]', 'the buyer called');
    $browser->decide;
    is(last_decision('o-2'), 'cancel|mina|the buyer called', 'a cancel');

    $browser->find('t-1');
    is_deeply($browser->texts('.parallel b'), [qw(flight hotel)], 'parallel steps are drawn together');
    $browser->click('[aria-label="Correct t-1"]');
    $browser->type_in('[name=result]', '{"room": 12');
    $browser->type_in('[name=note]',   'from the offer');
    $browser->confirm;
    $browser->wait_for('dialog [role=alert]', "The provider's answer is not valid JSON");
    $browser->click('[name=result]');
    $browser->type('}');
    $browser->decide;
    $browser->click('.case button');
    $browser->click('[value=retry]');
    $browser->type_in('[name=note]', 'corrected');
    $browser->decide;
    is(sql(q{SELECT payload FROM saga_claim('{hotels}')}), '{"room": 12}', 'the stopped step goes on with the new result');
};

subtest 'a long timeline' => sub {
    sql(q{SELECT saga_assign('o-3', 'owner-' || n) FROM generate_series(1, 120) n});
    $browser->find('o-3');
    $browser->click('.earlier button');
    $browser->wait_until('!all(".earlier").length');
    is_deeply($browser->texts('.version'), [ 1 .. 123 ], 'is fetched in parts');
    $browser->follow('#refresh');
    is(scalar @{ $browser->texts('.version') }, 123, 'which a refresh keeps');
};

subtest 'other roles' => sub {
    $browser->follow('#sign-out');
    $browser->sign_in('ana');
    $browser->find($markup);
    is(scalar @{ $browser->texts('.version') }, 5, 'a reader sees the timeline');
    is_deeply($browser->texts('[data-action], pre, blockquote'), [], 'without data, notes or actions');

    sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'ana'});
    $browser->follow('#refresh');
    like($browser->text('.sign-in [role=alert]'), qr/Sign in again/, 'a lost connection leads to the sign-in');
    $browser->sign_in('guest');
    like($browser->text('main'), qr/guest has neither reader nor operator access/, 'a role without access is told so');
};

is_deeply($browser->take_problems, [], 'no exception, and no breach of the content security policy');
$browser->stop;

done_testing;
