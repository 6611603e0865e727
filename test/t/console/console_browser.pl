# The console's page, as an operator and a reader use it in headless Chromium.
use strict;
use warnings;

use Saga::Test qw(:all);
use Saga::Test::Browser;
use Saga::Test::Console qw(start_shop);
use Test::More;

my $node    = start_shop('main');
my $console = Saga::Test::Console->start($node);
my $browser = Saga::Test::Browser->start;
my $markup  = q{<img src=x onerror="document.title=1"> &amp; #/?id=1 주문};

sub sql {
    my ($sql) = @_;
    return $node->safe_psql('postgres', $sql);
}

sub last_decision {
    my ($id) = @_;
    return sql("SELECT event, actor, data #>> '{}' FROM saga_history JOIN saga_data USING (saga_id, version)"
            . " WHERE kind = 'note' AND saga_id = ${\ literal($id)} ORDER BY version DESC LIMIT 1");
}

# Does something, and waits for the page that it leads to.
sub turn_page {
    my ($action) = @_;
    $browser->evaluate('all("h1").forEach(e => e.classList.add("old"))');
    $action->();
    return $browser->wait_for('main:not([aria-busy]) h1:not(.old)');
}

sub follow {
    my ($selector) = @_;
    return turn_page(sub { $browser->click($selector) });
}

sub enter {
    return turn_page(sub { $browser->press('Enter') });
}

sub find {
    my ($text) = @_;
    $browser->press(q{/});
    $browser->type($text);
    return enter();
}

sub tab_to {
    my ($selector) = @_;
    for (1 .. 40) {
        return if $browser->evaluate('document.activeElement.matches(args[0])', $selector);
        $browser->press('Tab');
    }
    return BAIL_OUT("Tab does not reach $selector");
}

sub type_in {
    my ($selector, $text) = @_;
    tab_to($selector);
    return $browser->type($text);
}

sub open_dialog {
    my ($action) = @_;
    tab_to("[data-action=$action]");
    $browser->press('Enter');
    return $browser->wait_for('dialog[open]');
}

sub confirm {
    tab_to('dialog .buttons button:not([type])');
    return $browser->press('Enter');
}

sub sign_in {
    my ($role) = @_;
    $browser->wait_for('.sign-in');
    type_in('[name=role]',     $role);
    type_in('[name=password]', "$role-secret");
    return enter();
}

sub screenshot {
    my ($name) = @_;
    return $browser->screenshot("$PostgreSQL::Test::Utils::log_path/$name.png");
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
    $browser->visit($console->origin);
    $browser->wait_for('.sign-in');

    # A hidden page does not refresh itself under the test's hands.
    $browser->evaluate('void Object.defineProperty(document, "hidden", {value: true})');
    $browser->type('mina');
    type_in('[name=password]', 'wrong');
    $browser->press('Enter');
    $browser->wait_for('[role=alert]', 'password authentication failed');
    $browser->type('mina-secret');
    enter();
    is($browser->text('#who'), 'mina on postgres', 'the second try needs only the password');
    is_deeply($browser->texts('.tile strong'), [ 5, 3, 0, 60 ], 'unfinished, cases, completed and cancelled');
    like($browser->text('.health .bad b'), qr/\Acases\n(queues\n)?sweep\z/, 'the failing checks');
    tab_to('#chart');
    $browser->press('ArrowLeft');
    like($browser->text('.readout'), qr/: 0 completed, \d+ cancelled/, 'the keyboard reads the chart');
    screenshot('overview');
    follow('#backlog-order-NEEDS_REVIEW');
    is_deeply($browser->texts('tbody a'), [ 'o-1', $markup ], 'a row of the backlog leads to its sagas');
};

subtest 'light and dark' => sub {
    $browser->prefer_scheme('light');
    is(page_is_dark(), 0, 'light');
    $browser->prefer_scheme('dark');
    is(page_is_dark(), 1, 'and dark follow the system');
    screenshot('sagas-dark');
    $browser->click('#theme');
    is(page_is_dark(), 0, 'unless one is chosen');
};

subtest 'paging and search' => sub {
    follow('header nav a[href="#/sagas"]');
    my @ids = @{ $browser->texts('tbody a') };
    is(scalar @ids, 50, 'a page has 50 sagas');
    follow('#next');
    is(join("\n", sort @ids, @{ $browser->texts('tbody a') }), sql('SELECT saga_id FROM saga_instances ORDER BY 1'),
        'the next has the rest');
    is($browser->text('.pager a'), 'First page', 'and is the last');
    type_in('#filter-state', 'ACCEPTED');
    enter();
    is_deeply($browser->texts('tbody a'), [qw(o-2 t-1)], 'a filter starts from the first page');
    tab_to('#apply');

    find('o-');
    is_deeply($browser->texts('tbody a'), [qw(o-1 o-2 o-3)], 'the beginning of an id');
    find(' gone-1 ');
    is($browser->text('h1'), 'gone-1', 'a whole id, pasted with spaces');
    find(sql(q{SELECT reference FROM saga_instances WHERE saga_id = 'o-3'}));
    is($browser->text('h1'), 'o-3', q{a customer's reference});
    is($browser->text('.heading button'), "Refresh\nAssign", 'past its pivot, it cannot be cancelled');
    find('nothing');
    like($browser->text('.empty'), qr/No saga matches/, 'nothing');
};

subtest 'a saga whose id, input, owner and note look like markup' => sub {
    find($markup);
    is($browser->text('h1'), $markup, 'the id');
    is_deeply(
        $browser->texts('.node b, .node small'),
        [ payment => 'succeeded', refund => 'undo failed', shipping => 'rejected', receipt => 'not started' ],
        'the diagram');
    is_deeply($browser->texts('td > b'), [qw(payment payment.undo shipping)], 'the commands');
    is_deeply($browser->texts('.event b'), [ ' started', 'payment succeeded', 'shipping rejected', 'payment.undo rejected' ],
        'the timeline');
    like($browser->text('pre'), qr/"name": "<img src=x/, 'the input');

    open_dialog('assign');
    $browser->evaluate('document.activeElement.select()');
    $browser->type($markup);
    type_in('[name=note]', $markup);
    turn_page(\&confirm);
    is(last_decision($markup),       "assigned|mina|$markup", 'it is assigned');
    is($browser->text('blockquote'), $markup,                 'the note');
    is($browser->texts('dd')->[2],   $markup,                 'the owner');
    is_deeply($browser->texts('main img, #toast *'), [], 'none has become an element');
    screenshot('saga');
};

subtest 'resolving by keyboard' => sub {
    tab_to('header nav a[href="#/review"]');
    enter();
    is_deeply($browser->texts('tbody a'), [ 'o-1', $markup, 't-1' ], 'the oldest case is first');
    open_dialog('resolve');
    $browser->press('Escape');
    is($browser->evaluate('document.activeElement.ariaLabel'), 'Resolve o-1', 'Escape returns to the button');

    $browser->wait_until('!all("dialog").length');
    open_dialog('resolve');
    $browser->press('ArrowDown');
    confirm();
    is($browser->evaluate('document.activeElement.name'), 'note', 'a note is asked for');
    $browser->type('refunded by hand');
    screenshot('resolve');
    sql(q{SELECT saga_assign('o-1', 'jun')});
    confirm();
    $browser->wait_for('dialog [role=alert]', 'has moved on to version 5');
    is(last_decision('o-1'), q{}, 'a saga that has moved since it was shown is left alone');

    enter();
    open_dialog('resolve');
    $browser->press('ArrowDown');
    turn_page(\&confirm);
    is(last_decision('o-1'), 'resolved_succeeded|mina|refunded by hand', 'after a second look, the same note settles it');
    like($browser->text('#toast'), qr/o-1 is CANCELLED/, 'and the page says so');
};

subtest 'cancelling, and correcting a result' => sub {
    find('o-2');
    open_dialog('cancel');
    type_in('[name=note]', 'the buyer called');
    turn_page(\&confirm);
    is(last_decision('o-2'), 'cancel|mina|the buyer called', 'a cancel');

    find('t-1');
    is_deeply($browser->texts('.parallel b'), [qw(flight hotel)], 'parallel steps are drawn together');
    $browser->click('[aria-label="Correct t-1"]');
    type_in('[name=result]', '{"room": 12');
    type_in('[name=note]',   'from the offer');
    confirm();
    $browser->wait_for('dialog [role=alert]', 'invalid input syntax for type json');
    $browser->click('[name=result]');
    $browser->type('}');
    turn_page(\&confirm);
    $browser->click('.case button');
    $browser->click('[value=retry]');
    type_in('[name=note]', 'corrected');
    turn_page(\&confirm);
    is(sql(q{SELECT payload FROM saga_claim('{hotels}')}), '{"room": 12}', 'the stopped step goes on with the new result');
};

subtest 'a long timeline' => sub {
    sql(q{SELECT saga_assign('o-3', 'owner-' || n) FROM generate_series(1, 120) n});
    find('o-3');
    $browser->click('.earlier button');
    $browser->wait_until('!all(".earlier").length');
    is_deeply($browser->texts('.version'), [ 1 .. 123 ], 'is fetched in parts');
};

subtest 'other roles' => sub {
    turn_page(sub { $browser->click('#sign-out') });
    sign_in('ana');
    find($markup);
    is(scalar @{ $browser->texts('.version') }, 5, 'a reader sees the timeline');
    is_deeply($browser->texts('[data-action], pre, blockquote'), [], 'without data, notes or actions');

    sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'ana'});
    follow('#refresh');
    like($browser->text('.sign-in [role=alert]'), qr/Sign in again/, 'a lost connection leads to the sign-in');
    sign_in('guest');
    like($browser->text('main'), qr/guest has neither reader nor operator access/, 'a role without access is told so');
};

is_deeply($browser->take_problems, [], 'no exception, and no breach of the content security policy');
$browser->stop;

done_testing;
