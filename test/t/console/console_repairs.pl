# Repairs in the browser: which are offered, and what is told when operators race or a reply is lost.
use strict;
use warnings;

use Saga::Test          qw(:all sql);
use Saga::Test::Console qw(start_shop);
use Saga::Test::ConsolePage;
use Test::More;

my $node    = start_shop('main');
my $console = Saga::Test::Console->start($node);
my $page    = Saga::Test::ConsolePage->open_console($console);

sub notes {
    my ($id) = @_;
    return sql("SELECT event, actor, data #>> '{}' FROM saga_history JOIN saga_data USING (saga_id, version)"
            . " WHERE kind = 'note' AND saga_id = '$id' ORDER BY version");
}

sub choose {
    my ($id, $resolution) = @_;
    $page->find($id);
    $page->open_dialog('resolve');
    return $page->click("[value=$resolution]");
}

# The next call of that name goes through `how`, a function of the real fetch and its arguments.
sub intercept {
    my ($name, $how) = @_;
    return $page->evaluate(<<"JS");
        void (real => window.fetch = (...given) => given[0] === "api/$name"
            ? (window.fetch = real, ($how)(() => real(...given))) : real(...given))(window.fetch)
JS
}

sql(q{CREATE ROLE jun; SELECT saga_grant('jun', 'operator')});
$page->sign_in('mina');

subtest 'a refund that is still retrying' => sub {
    sql(<<'SQL');
        SELECT saga_start('order', 'o-1'), report('o-1', 'payments', 'payment', 'succeeded'), saga_cancel('o-1');
        SELECT report('o-1', 'payments', 'payment.undo', 'retry');
SQL
    choose('o-1', 'accept');
    is($page->text('.heading [data-action=cancel]'), q{},                                       'has no Cancel');
    is($page->text('.choice b'),                     "Try again\nIt happened\nWrite it off", 'and only the choices that work');
    like($page->text('.question > small'), qr/The last lease has not ended/,                                       'with why');
    like($page->text('.choice.bad'),       qr/\AWrite it off.*Drops the refund of “payment” for good.*cannot take/, 'accept says that it drops the refund');
    is($page->text('dialog button.danger'), 'Write it off', 'and its button looks it');
    $page->keep_picture('resolve');
    $page->click('[value=retry]');
    is($page->text('dialog button.primary'), 'Try again', 'which a safe choice does not');
    $page->decide('the provider is back');
    is(notes('o-1'), 'resolved_retry|mina|the provider is back', 'the choice is recorded');

    sql(q{SELECT stuck('o-2')});
    $page->go('#/review');
    is($page->text('tbody button'), "Resolve\nAssign", 'the list has no Cancel for a failed refund either');
};

subtest 'a shipped order, and a cancel that waits' => sub {
    sql(<<'SQL');
        SELECT saga_start('order', id), report(id, 'payments', 'payment', 'succeeded') FROM unnest('{shipped, packing}'::text[]) id;
        SELECT report('shipped', 'shipping', 'shipping', 'succeeded');
SQL
    $page->find('shipped');
    is($page->text('[data-action=cancel]'), q{}, 'a shipped order has no Cancel');
    like($page->text('.callout'), qr/Too late to cancel.*passed “shipping”.*start a return/, 'and says why, and what to do');

    $page->find('packing');
    $page->open_dialog('cancel');
    like($page->text('.question'), qr/the cancel will wait/, 'a cancel that would wait says so first');
    $page->decide('the buyer called');
    like($page->text('#notice'),  qr/is waiting: it may still be too late/,                        'and afterwards');
    like($page->text('.callout'), qr/A cancel is waiting.*asked for by mina.*Do not refund by hand/, 'as does the page');
    is($page->text('[data-action=cancel]'), q{}, 'which has no second Cancel');
};

subtest 'two operators' => sub {
    choose('o-2', 'accept');
    sql(q{SET ROLE jun; SELECT saga_resolve('o-2', 'payment.undo', 'succeeded', 'refunded by transfer')});
    $page->confirm('cannot reach the buyer');
    $page->wait_for('dialog [role=alert]', 'Nothing was changed');
    like($page->text('.meanwhile'), qr/payment.undo was recorded as done.*by jun.*refunded by transfer/, 'the second sees who did what');
    $page->keep_picture('overtaken');
    $page->decide;
    is(notes('o-2'), "resolved_succeeded|jun|refunded by transfer\nnoted|mina|cannot reach the buyer", 'and records the note alone');

    sql(q{SELECT stuck('o-3')});
    choose('o-3', 'retry');
    sql(q{SELECT saga_assign('o-3', 'jun')});
    $page->confirm('balance topped up');
    $page->wait_for('dialog [role=alert]', 'Nothing was changed');
    $page->turn_page(sub { $page->press('Escape') });
    like($page->text('#notice.bad'), qr/o-3: Nothing was changed/, 'closing the dialog does not hide that');
    is($page->texts('dd')->[2], 'jun', 'and shows the saga as it is now');
    $page->evaluate('void (window.isOld = true, location.reload())');
    $page->wait_until('!window.isOld && all(".draft").length');
    $page->open_dialog('.draft [data-action=note]');
    $page->decide;
    is(notes('o-3'),          'noted|mina|balance topped up', 'the note outlives a reload, and can be recorded then');
    is($page->text('.draft'), q{},                            'once');
};

subtest 'a reply that is lost or late' => sub {
    sql(q{SELECT stuck('o-' || n) FROM generate_series(4, 6) n});
    choose('o-4', 'retry');
    intercept(resolve => 'send => send().then(() => Promise.reject(new TypeError()))');
    $page->decide('lost reply');
    like($page->text('#notice.good'), qr/Recorded. o-4 is COMPENSATING/, 'the page finds out that it was recorded');

    choose('o-5', 'retry');
    intercept(resolve => 'send => (window.late = send, Promise.reject(new TypeError()))');
    $page->confirm('late request');
    $page->wait_for('dialog [role=alert]', 'may or may not have been recorded');
    $page->evaluate('late().then(() => 1)');
    $page->decide;
    like($page->text('#notice.good'), qr/Recorded/, 'a request that arrives late is recognised when it is sent again');
    is(notes('o-5'), 'resolved_retry|mina|late request', 'and is recorded once');

    choose('o-6', 'retry');
    intercept(resolve => 'send => new Promise(resolve => window.release = resolve).then(send)');
    $page->confirm('slow');
    $page->press('Escape');
    $page->wait_for('#notice', 'waiting for the answer');
    sql(q{SELECT saga_assign('o-6', 'jun')});
    $page->turn_page(sub { $page->evaluate('release()') });
    like($page->text('#notice.bad'), qr/o-6: Nothing was changed/, 'an answer that comes after the dialog was closed is told');
};

subtest 'amending and migrating' => sub {
    sql(<<'SQL');
        SELECT saga_define('gift', '{"steps": [{"name": "wrap", "queue": "wrapping", "undo": "unwrap", "args": {"paper": "$.input.paper"}},
                                               {"name": "send", "queue": "mial", "pivot": true, "args": {"to": "$.input.to"}}]}');
        SELECT saga_start('gift', 'g-1', '{"paper": "red", "to": "Seoul"}'), saga_advance('g-1', 'wrap', 'succeeded');
SQL
    $page->find('g-1');
    is($page->text('[data-action=migrate]'), q{}, 'with one version there is no Migrate');
    $page->open_dialog('amend');
    like($page->text('dialog pre'), qr/"to": "Seoul"/, 'Amend shows the input');
    for my $case ([ '{to: Busan}', 'The change is not valid JSON' ], [ '"Busan"', 'must name the keys' ],
        [ '{"paper": "blue"}', 'Step "wrap" may have had its effect' ], [ '{"to": null}', 'input' ])
    {
        $page->type_in('[name=patch]', $case->[0]);
        $page->confirm('moved');
        $page->wait_for('dialog [role=alert]', $case->[1]);
    }
    is(notes('g-1'), q{}, 'bad and late changes are explained, and change nothing');
    $page->type_in('[name=patch]', '{"to": 12345678901234567890}');
    $page->decide;

    sql(q{SELECT saga_define(name, jsonb_set(definition, '{steps,1,queue}', '"post"')) FROM saga_definitions WHERE name = 'gift'});
    $page->follow('#refresh');
    $page->open_dialog('migrate');
    $page->decide('a typo');
    like($page->text('.timeline'), qr/Moved to another version.*from version 1 to version 2/, 'the timeline has the migration');
    is(sql(q{SELECT payload FROM saga_claim('{post}')}), '{"to": 12345678901234567890}', 'the command has the new queue and every digit');
    $page->find('o-2');
    is($page->text('.heading [data-action]'), "Assign\nAdd a note", 'a finished saga has neither');
};

subtest 'sixty cases' => sub {
    sql(<<'SQL');
        SELECT saga_resolve(saga_id, command, 'accept', 'cleared') FROM saga_cases WHERE closed_at IS NULL;
        SELECT stuck('c-' || n) FROM generate_series(101, 160) n;
SQL
    $page->go('#/review');
    is($page->text('.pager > *'), "1 to 50 of 60\nNext", 'the list has its total');
    $page->follow('#next');
    is($page->text('.pager > *'), "51 to 60 of 60\nPrevious", 'and Previous');
    $page->click('#select-page');
    $page->open_dialog('#bulk-resolve');
    $page->click('[value=retry]');
    $page->decide('page two');
    is($page->text('.pager > *'), '1 to 50 of 50', 'an emptied page gives way to the one before');

    sql(q{SELECT stuck('c-' || n) FROM generate_series(161, 169) n; SELECT saga_start('order', 'odd'), saga_advance('odd', 'receipt', 'succeeded')});
    $page->follow('#refresh');
    $page->click('#select-all');
    $page->wait_for('.selection', '60 selected');
    $page->open_dialog('#bulk-resolve');
    is($page->text('.choice b, .choice .muted') =~ tr/\n/ /r,
        'Try again retry · fits 59 of 60 Close the case accept · fits 1 of 60 It happened succeeded · fits 59 of 60 Write it off accept · fits 59 of 60',
        'an accept that closes a case is another choice than one that drops a refund');
    sql(q{SET ROLE jun; SELECT saga_assign('c-107', 'jun')});
    $page->click('[value=retry]');
    $page->decide('the provider is back');
    is(sql(q{SELECT count(*) FROM saga_data WHERE data = '"the provider is back"' AND saga_id LIKE 'c-%'}), 58, 'one note settles all that match');
    is(scalar @{ $page->texts('#table-results tbody tr') }, 60, 'each has a result');
    like($page->text('#table-results tr:has(.bad)'), qr/\Ac-107.*has moved on.*by jun.\nodd.*does not fit it[^\n]*\z/, 'with why two were left');
    $page->keep_picture('results');

    $page->click('#table-cases [type=checkbox]');
    $page->open_dialog('#bulk-assign');
    $page->decide('mine');
    is(sql('SELECT saga_id, owner FROM saga_cases WHERE closed_at IS NULL ORDER BY 1'), "c-107|mina\nodd|", 'only the ticked are assigned');
};

subtest 'orphans, and an inactive database' => sub {
    sql(<<'SQL');
        SELECT saga_deactivate('a snapshot');
        SELECT saga_reconcile('payments', jsonb_agg(jsonb_build_object('effect_id', 'lost-' || n || '-payment-01c3a81f60d7b2e9' || n,
                                                                       'stands', true, 'reference', 'pi_' || n)), now())
        FROM generate_series(41, 42) n;
SQL
    $page->tick;
    $page->wait_for('#inactive:not([hidden])', 'This database is inactive');
    $page->follow('#inactive a');
    like($page->text('#table-orphans tbody tr'), qr/\Alost-41.*pi_41.*\nlost-42.*pi_42/, 'the banner leads to the orphans');
    $page->keep_picture('orphans');
    $page->open_dialog('dismiss');
    $page->decide('shipped by hand');
    like($page->text('#table-dismissals tbody'), qr/\Alost-41.*mina.*shipped by hand\z/, 'one is dismissed');

    $page->open_dialog('dismiss');
    sql(q{SET ROLE jun; SELECT saga_dismiss(effect_id, 'a test payment') FROM saga_orphans; RESET ROLE; SELECT saga_activate('done')});
    $page->confirm('also shipped');
    $page->wait_for('dialog [role=alert]', 'jun has already dismissed it');
    $page->turn_page(sub { $page->press('Escape') });
    is($page->text('.empty, #inactive:not([hidden])'), 'There is no orphan.', 'the banner goes with the activation');
};

is_deeply($page->take_problems, [], 'no exception');
$page->stop;

done_testing;
