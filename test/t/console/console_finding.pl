# Finding sagas, trusting the figures, and using the page on a phone or by keyboard.
use strict;
use warnings;

use Saga::Test          qw(:all sql);
use Saga::Test::Console qw(start_shop);
use Saga::Test::ConsolePage;
use Test::More;

my $node    = start_shop('main');
my $console = Saga::Test::Console->start($node);
my $page    = Saga::Test::ConsolePage->open_console($console);

sub found {
    my ($text) = @_;
    $page->find($text);
    return $page->text('h1') eq 'Sagas' ? 'a list: ' . $page->text('.hint .id, tbody .id') =~ tr/\n/ /r : $page->text('h1');
}

sql(<<'SQL');
    SELECT saga_define('nap', '{"labels": {"shop": "lax $.input.shop", "customer": "lax $.input.customer"},
                                "steps": [{"name": "nap", "wait": "1 hour"}]}');
    SELECT saga_start('nap', id) FROM unnest('{o-1001, o-10012, o-7, return/7, INV-2026-Ab33, 주문-55}'::text[]) id;
    SELECT saga_start('nap', 'o-2001', '{"shop": "Seoul", "customer": "c-88"}'), saga_start('nap', 'o-2002', '{"shop": "Seoul"}');
    SELECT saga_start('nap', md5(n::text)), saga_cancel(md5(n::text)) FROM generate_series(1, 400) n;
    SELECT saga_assign('o-7', 'Mina'), saga_advance('o-10012', 'nap', 'succeeded'), stuck('o-stuck');
SQL
$page->sign_in('mina');

subtest 'search' => sub {
    my $reference = sql(q{SELECT reference FROM saga_instances WHERE saga_id = 'o-1001'});
    is(found($_), 'o-1001', qq{"$_"}) for '1001', 'O-1001', '#1001', ' o 1001 ', 'o1001', 'o–1001', '１００１',
        map { $reference =~ s/(...)(...)/$1$_$2$_/r } q{ }, q{-};
    is(found($_), 'INV-2026-Ab33', qq{"$_"}) for 'inv 2026 aB33', 'ab33';
    is(found('주문 55'), '주문-55', 'an id in Korean');
    like(found('7'), qr{\Aa list: o-7 return/7 }, 'a number that two kinds of saga have is a choice');
    is(found('O-200'), 'a list: o-2001 o-2002', 'the beginning of an id');
    is(found($_),      'a list: o-2001 o-2002', qq{the label "$_"}) for 'seoul', 'Shop = SEOUL';
    is(found('C-88'),  'o-2001',                'a label that one saga has');
    $page->follow('.labels a');
    is($page->text('tbody .id'), "o-2001\no-2002", 'a label is a link');
    is(found($_), 'a list: ', qq{"$_" is only text}) for 'customer=seoul', '%', '"\\{}';
};

subtest 'filters' => sub {
    for my $case ([ owner => 'mina ', 'o-7' ], [ state => 'COMPLETED', 'o-10012' ], [ state => ' needs review', 'o-stuck' ]) {
        my ($filter, $text, $id) = @{$case};
        $page->go('#/sagas');
        $page->type_in("#filter-$filter", $text);
        $page->enter;
        is($page->text('tbody .id'), $id, qq{$filter "$text"});
    }
};

subtest 'the tiles' => sub {
    # The day's first bar is only partly in the day.
    sql(qq{SET saga.time_shift = '-$_'; SELECT saga_start('nap', 'old $_'), saga_advance('old $_', 'nap', 'succeeded')})
        for '23:31:00', '23:50:00', '23:55:00', '24:01:00';
    $page->go('#/?range=24h');
    my $figure = sql(q{SELECT count(*) FROM saga_instances WHERE status = 'COMPLETED' AND finished_at > now() - interval '24 hours'});
    is($page->text('#tile-Completed strong'), $figure, q{the day's tile has SQL's figure});
    $page->follow('#tile-Completed');
    is($page->text('.pager'), "1 to $figure of $figure", 'and so has its list');
};

subtest 'health advice' => sub {
    sql(q{SELECT saga_start('order', 'o-waits'), saga_pause('payments')});
    $page->go('#/');
    unlike($page->text('.health .bad'), qr/saga_cases/, 'does not send people to a view');
    $page->keep_picture('overview');
    $page->follow('#advice-cases-0');
    is($page->text('tbody .id'), 'o-stuck', 'but to the cases');
    $page->go('#/');
    $page->follow('#advice-paused-0');
    is($page->text('tbody .id'), 'o-waits', 'and to the sagas of a paused queue');
};

subtest 'changes behind the page' => sub {
    $page->find('o-stuck');
    $page->turn_page(sub { sql(q{SELECT saga_grant('mina', 'reader'), saga_revoke('mina', 'operator')}); $page->tick });
    is($page->text('[data-action]'), q{}, 'buttons go with the access');
    $page->turn_page(sub { sql(q{SELECT saga_grant('mina', 'operator')}); $page->tick });
    like($page->text('[data-action]'), qr/Resolve/, 'and come back with it');

    sql(q{SELECT saga_note('o-stuck', 'seen')});
    $page->tick;
    $page->wait_for('#age', 'This saga has changed');
    $page->follow('#age button');
    is($page->text('#age'), q{}, 'a saga that has changed says so until it is refreshed');

    $page->go('#/');
    my $tiles = $page->text('.tile strong');
    $console->process->signal('STOP');
    $page->tick;
    my $warned = eval { $page->wait_for('#age', 'The server is not answering. What you see is from'); $page->text('.old .tile strong') };
    $page->turn_page(sub { $console->process->signal('CONT') });
    is($warned,             $tiles, 'the figures of a stalled server are marked as old');
    is($page->text('.old'), q{},    'until it answers');
};

# The words that a line break parts, other than ids too long for a line.
my $broken_words = <<'JS';
    all('main *').flatMap(e => [...e.childNodes]).filter(node => node.nodeType === 3 && !node.parentElement.closest('.effect'))
      .flatMap(node => [...node.data.matchAll(/[A-Za-z0-9]{2,24}/g)].filter(word => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
      }).map(String))
JS

subtest 'a phone' => sub {
    $page->resize(360, 740);
    for my $route (qw(/sagas?status=unfinished /review /orphans /saga?id=o-stuck /)) {
        $page->go("#$route");
        is($page->evaluate('document.documentElement.scrollWidth'), 360, "$route fits");
        is_deeply($page->evaluate($broken_words), [], 'and breaks no word');
        $page->keep_picture('phone' . $route =~ tr/a-z/-/cr);
    }
    cmp_ok($page->evaluate('all(".health .bad")[0].getBoundingClientRect().bottom'), '<', 740, 'a failing check is on the first screen');

    $page->evaluate('(all("#chart")[0].focus(), scrollTo(0, 900))');
    $page->turn_page(sub { $page->tick });
    is_deeply($page->evaluate('[scrollY, document.activeElement.id]'), [ 900, 'chart' ], 'a refresh keeps the scroll and the focus');
    $page->follow('#range-7d');
    cmp_ok($page->evaluate('scrollY'), '>', 0, 'another range does not scroll to the top');

    $page->find('o-stuck');
    $page->click('summary');
    $page->evaluate('void (all("#diagram")[0].scrollLeft = 40)');
    $page->follow('#refresh');
    is_deeply($page->evaluate('[all("#diagram")[0].scrollLeft, all("details")[0].open + 0, document.activeElement.id]'),
        [ 40, 1, 'refresh' ], q{a saga's refresh keeps the diagram's scroll, and what was unfolded});
    $page->open_dialog('resolve');
    $page->keep_picture('phone-dialog');
    $page->press('Escape');
};

subtest 'the keyboard' => sub {
    $page->go('#/sagas');
    $page->type_in('#filter-owner', 'mina');
    $page->press('ArrowLeft');
    $page->enter;
    is_deeply($page->evaluate('[document.activeElement.id, document.activeElement.selectionStart]'),
        [ 'filter-owner', 3 ], 'a filter keeps its caret');
    $page->find('o-stuck');
    $page->open_dialog('assign');
    $page->decide('mine');
    is($page->evaluate('document.activeElement.ariaLabel'), 'Assign o-stuck', 'after a repair the focus is on its button');
};

is_deeply($page->take_problems, [], 'no exception');
$page->stop;

done_testing;
