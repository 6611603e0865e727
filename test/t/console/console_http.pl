# The console's command line and its HTTP interface.
use strict;
use warnings;

use IO::Select;
use IO::Socket::INET;
use JSON::PP;
use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all sql);
use Saga::Test::Console     qw(start_shop);
use Test::More;

my $node    = start_shop('main', allows_streaming => 1);
my $console = Saga::Test::Console->start($node, '--allow-host=Sagas.Example');
my ($port)  = $console->origin =~ /(\d+)$/;
my ($mina, $ana, $guest) = map { $console->sign_in($_) } qw(mina ana guest);

sub version_of {
    my ($id) = @_;
    return sql('SELECT version FROM saga_instances WHERE saga_id = ' . literal($id));
}

sub ids {
    my ($call, @arguments) = @_;
    return [ map { $_->{saga_id} } @{ $console->call($ana, $call, @arguments)->{rows} } ];
}

sub is_refused {
    my ($answer, $status, $pattern, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return like(($answer->{status} // 200) . q{ } . ($answer->{error} // q{}), qr/^$status .*$pattern/s, $name);
}

subtest 'the command line' => sub {
    my ($version) = slurp_file('saga_ext.control') =~ /default_version = '(.*)'/;
    for my $case (
        [ '--help',                       0, qr/^Usage: saga-console.*--allow-host/s ],
        [ '--version',                    0, qr/^saga-console \Q$version\E$/ ],
        [ '--colour',                     2, qr/--colour.*see --help/s ],
        [ 'shop',                         2, qr/name the database with --dbname/ ],
        [ '--port=80x',                   2, qr/--port must be a number from 0 to 65535/ ],
        [ '--idle-timeout=0',             2, qr/--idle-timeout must be a number/ ],
        [ '--allow-host=https://example', 2, qr/without a scheme or a port/ ],
        [ '--dbname=password=a hush',     2, qr/\Asaga-console: --dbname is not a valid connection string\n\z/ ],
        [ '--address=localhost',          1, qr/--address must be numeric/ ],
        [ "--port=$port",                 1, qr/could not listen.*already in use/ ],
        )
    {
        my ($option, $status, $output) = @{$case};
        my $run = start_program([ 'saga-console', $option ]);
        is($run->finish, $status, "$option exits with $status");
        like($run->output, $output, 'and says why');
    }
    my $hex_port = sprintf '%04X', $port;
    is_deeply([ slurp_file('/proc/net/tcp') =~ /(\w+):$hex_port \S+ 0A /g ], ['0100007F'], 'it listens on loopback only');
};

subtest 'signing in' => sub {
    my $try = sub { $console->call(undef, 'sign-in', role => $_[0], password => $_[1]) };
    is($console->call($ana, 'me')->{role}, 'ana', q{a session has the person's role, not the console's});
    is_refused($try->('mina',    'wrong-secret'), 401, 'The role or the password is wrong', 'a wrong password');
    is_refused($try->('mina',    q{}),            400, 'Give a role and its password',   'none, though PGPASSWORD would do');
    is_refused($try->(q{},       'mina-secret'),  400, 'Give a role and its password',   'no role, though PGUSER would do');
    is_refused($try->('trusted', 'any-secret'),   401, 'did not ask for the password',   'a role that the server trusts');
    like($console->process->output, qr/asked for no password.*scram-sha-256/, 'the log says what to change');
    is_refused($try->('x user=mina', 'mina-secret'), 401, 'password is wrong', 'a role is no connection string');
    sql('ALTER ROLE ana NOLOGIN');
    is_refused($try->('ana', 'ana-secret'), 401, 'refused the sign-in: role "ana" is not permitted', 'another refusal has its reason');
    sql('ALTER ROLE ana LOGIN');
    is_refused($console->call($_, 'overview'), 401, 'Sign in again', 'a call without a valid token') for undef, "$mina=";

    my @tokens = map { $console->sign_in('guest') } 1 .. 4;
    is($console->call($guest, 'me')->{status}, 401, q{a role's fifth session ends its stalest});
    $console->call($tokens[0], 'sign-out');
    is($console->call($tokens[0], 'me')->{status}, 401, 'signing out ends a session');
    eventually_is($node, q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'guest'}, 3, 'and its connection');
    $guest = $tokens[-1];
};

subtest 'requests from other sites' => sub {
    sql(q{SELECT saga_start('order', 'target')});
    my $cancel = sub {
        my ($method, @headers) = @_;
        my $body = '{"saga_id": "target", "version": "1", "note": "n"}';
        return $console->request($method, '/api/cancel', $body, Authorization => "Bearer $mina", @headers)->{status};
    };
    is($cancel->('POST', Origin => $_), 403, 'origin ' . ($_ // 'missing'))
        for 'http://other.example', 'null', undef, 'http://127.0.0.1:1', $console->origin . '.other.example';
    is($cancel->('POST', Host           => "other.example:$port"), 421, 'a foreign name that points here');
    is($cancel->('POST', 'Content-Type' => 'text/plain'),          415, 'what a form can send');
    is($cancel->($_),        405, $_) for qw(GET OPTIONS);
    is(version_of('target'), 1,   'none of them changed the saga');
    is($cancel->('POST', Host => "sagas.example:$port", Origin => "https://sagas.example:$port"), 200, 'an allowed name');
    is(sql(q{SELECT status FROM saga_instances WHERE saga_id = 'target'}), 'CANCELLED', 'does');

    is($console->request('GET', q{/}, undef, Host => "other.example:$port")->{status}, 421, 'no page for a foreign name');
    my $headers = $console->request('GET', q{/}, undef, Host => "localhost:$port")->{headers};
    like($headers->{'content-security-policy'}, qr/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
        'the page is confined');
    is_deeply([ grep {/^(access-control|set-cookie)/} keys %{$headers} ], [], 'without CORS or cookies');
};

subtest 'bad requests' => sub {
    my $post = sub { $console->request('POST', '/api/saga', $_[0], Authorization => "Bearer $mina")->{status} };
    is($post->($_), 400, 'a malformed body')
        for '[]', '{"saga_id": ', '{"saga_id": 1}', '{}', '{"saga_id": "\u0000"}', qq({"saga_id": "\xFF"});
    is($console->request('GET', $_)->{status}, 404, "no $_") for '/../Makefile', '/missing.js';
    is($console->call($mina, 'saga_purge')->{status}, 404, 'no other function');
    is_refused($console->call($mina, 'history', saga_id => 'x', from => 'one', to => 2), 400, '"one"', 'a bad number');
    like(readline send_call($mina, 'saga', q{}, 300_000), qr/ 413 /, 'a big body is refused unread');
    is($console->call($mina, 'me')->{role}, 'mina', 'the session goes on');
};

subtest 'assign, resolve and cancel' => sub {
    my $id = q{<b>'"; DROP TABLE x; -- %_\\ 주문};
    sql(q{SELECT stuck(} . literal($id) . q{, '{"card": "4242", "big": 12345678901234567890}'), saga_start('order', 'o-new')});
    for my $case (
        [ assign  => $id,     'assigned',       owner   => 'jun' ],
        [ resolve => $id,     'resolved_retry', command => 'payment.undo', resolution => 'retry' ],
        [ cancel  => 'o-new', 'cancel' ],
        )
    {
        my ($action, $saga, $event, @rest) = @{$case};
        my $seen = version_of($saga);
        my $act  = sub { $console->call(shift, $action, saga_id => $saga, version => $seen, note => "it's <i>", @rest, @_) };
        is_refused($act->($mina, note    => " \n"), 400, 'note is required',    "$action needs a note");
        is_refused($act->($mina, version => q{}),   400, 'version is required', 'and a version');
        is_refused($act->($ana), 403, 'Your role does not have the access', 'and an operator');
        is($act->($mina, version => $seen + 1)->{disposition}, 'version_conflict', 'another version is a conflict');
        is(version_of($saga),                                  $seen,              'nothing has changed so far');
        is($act->($mina)->{disposition},                       'applied',          'the right call is applied');
        is( sql(  "SELECT event, actor, data #>> '{}' FROM saga_history JOIN saga_data USING (saga_id, version)"
                . " WHERE kind = 'note' AND version = $seen + 1 AND saga_id = ${\ literal($saga)}"),
            "$event|mina|it's <i>", q{and recorded with its note under the operator's role});
    }
    is($console->call($mina, 'cancel', saga_id => 'none', version => 1, note => 'n')->{status}, 404, 'an unknown saga');

    my @all = (saga_id => $id, from => 1, to => 100);
    like($console->call($mina, 'data', @all)->[0]{text}, qr/12345678901234567890.*4242/s, 'an operator sees data, unrounded');
    is($console->call($ana, 'data', @all)->{status}, 403, 'a reader does not');
    unlike(encode_json([ map { $console->call($ana, $_, @all) } qw(saga history) ]), qr/"4242|<i>/, 'by any call');
    is($console->call($ana, 'saga', @all)->{saga}{saga_id}, $id, 'but sees the saga');
    is($console->call($guest, $_, @all)->{status}, 403, "a role without access gets no $_") for qw(overview sagas saga cases);
};

subtest 'lists' => sub {
    # Each transaction's sagas may share a timestamp, which paging must survive.
    sql(<<'SQL');
        SELECT stuck('case-' || n) FROM generate_series(1, 60) n;
        SELECT saga_start('order', 'gone-' || n), saga_cancel('gone-' || n) FROM generate_series(1, 70) n;
        SELECT saga_start('trip', id) FROM unnest('{t_1, t%2, t!3, tx4}'::text[]) id;
        SELECT saga_assign('case-7', 'mina');
SQL
    for my $case (
        [ 'saga_instances ORDER BY finished_at DESC, CASE WHEN NOT finished THEN (started_at, saga_id) END, saga_id DESC',
            'sagas' ],
        [ q{saga_instances WHERE status = 'CANCELLED' ORDER BY finished_at DESC, saga_id DESC},
            'sagas', status => 'CANCELLED' ],
        [ q{saga_instances WHERE saga_id LIKE 'gone-%' ORDER BY saga_id},   'search', beginnings => '{gone-}' ],
        [ 'saga_cases WHERE closed_at IS NULL ORDER BY opened_at, saga_id', 'cases' ],
        )
    {
        my ($source, $call, @filter) = @{$case};
        my @pages = $console->call($ana, $call, @filter);
        push @pages, $console->call($ana, $call, @filter, %{ $pages[-1]{next} }) while $pages[-1]{ahead} > 50;
        my @seen = map { $_->{saga_id} } map { @{ $_->{rows} } } @pages;
        is(join("\n", @seen), sql("SELECT saga_id FROM $source"), "the pages of $call @filter have each row once, in order");
        is_deeply([ map { $_->{ahead} + $_->{behind} } @pages ], [ (scalar @seen) x @pages ], 'each has the total');
        is_deeply($console->call($ana, $call, @filter, %{ $pages[-1]{previous} // {} }), $pages[-2], 'and leads to the one before');
    }
    is_deeply(ids('search', beginnings => '{' . substr($_, 0, 2) . '}'), [$_], "$_ is no pattern") for qw(t_1 t%2 t!3);
    is_deeply([ sort @{ ids('sagas', @{$_}) } ], [qw(t!3 t%2 t_1 tx4)], "by @{$_}")
        for [ definition => 'trip' ], [ status => 'overdue' ], [ status => 'RUNNING' ], [ state => 'ACCEPTED' ];
    is_deeply(ids('sagas', owner => 'mina'),    ['case-7'], 'by owner');
    is_deeply(ids('cases', kind => 'conflict'), [],         'cases by kind');
    is_deeply([ map { $_->{saga_id} } @{ $console->call($mina, 'cases', whose => 'mine')->{rows} } ], ['case-7'], 'my cases');
    is_deeply($console->call($ana, 'overview')->{cases}, { open => 60, unowned => 59 }, 'the overview counts them');

    my $cancelled = 0;
    $cancelled += $_->{cancelled} for @{ $console->call($ana, 'throughput', bucket => '1 minute', within => '1 hour') };
    is($cancelled, 72, 'throughput counts each finished saga');
};

# Returns the socket, without waiting for the answer.
sub send_call {
    my ($token, $name, $body, $length) = @_;
    my $socket = IO::Socket::INET->new("127.0.0.1:$port") or BAIL_OUT("could not connect: $!");
    print {$socket} join "\r\n", "POST /api/$name HTTP/1.0", 'Host: localhost', 'Origin: http://localhost',
        'Content-Type: application/json', "Authorization: Bearer $token", 'Content-Length: ' . ($length // length $body),
        q{}, $body;
    return $socket;
}

subtest 'a slow call' => sub {
    my $backend = sql(q{SELECT pid FROM pg_stat_activity WHERE usename = 'mina'});
    my $holder  = $node->background_psql('postgres');
    $holder->query_safe(q{BEGIN; SELECT saga_assign('tx4', 'jun')});

    kill 'STOP', $backend or BAIL_OUT("could not stop the backend: $!");
    my $slow = send_call($mina, 'cancel', '{"saga_id": "tx4", "version": "1", "note": "n"}');
    my $seen = eval { $console->call($console->sign_in('guest'), 'me'); $console->call($ana, 'saga', saga_id => 'tx4') };
    is($seen->{saga}{version}, 1, 'other people sign in and are served');
    ok(!IO::Select->new($slow)->can_read(0), 'while one operator waits');
    kill 'CONT', $backend;
    like(join(q{}, readline $slow), qr/ 504 .*Another transaction was in the way/s, 'a wait for a lock has an end');
    $holder->quit;
};

subtest 'other databases' => sub {
    $node->backup('base');
    my $standby = PostgreSQL::Test::Cluster->new('standby');
    $standby->init_from_backup($node, 'base', has_streaming => 1);
    $standby->append_conf('postgresql.conf', "listen_addresses = '127.0.0.1'");
    $standby->start;
    my $other = Saga::Test::Console->start($standby);
    my $token = $other->sign_in('mina');
    is($other->call($token, 'overview')->{cases}{open}, 60, 'a standby can be read');
    is($other->call($token, 'saga-with-data', saga_id => 'case-1')->{summary}[0]{effect}, 'undo_failed', 'with its summaries and choices');
    is_refused($other->call($token, 'cancel', saga_id => 'tx4', version => 1, note => 'n'), 403, q{}, 'and not changed');
    $standby->stop;
    is_refused($other->call($token, 'overview'), 401, 'connection to the database was lost', 'a server that stops');

    sql('CREATE DATABASE other');
    $other = Saga::Test::Console->start($node, '--dbname=dbname=other user=mina password=mina-secret');
    $token = $other->sign_in('ana');
    is_refused($other->call($token, 'overview'), 502, '"other" does not have the extension', 'a database without saga_ext');
    $node->safe_psql('other', q{CREATE SCHEMA "My S"; CREATE EXTENSION saga_ext SCHEMA "My S"; SELECT "My S".saga_grant('ana', 'reader')});
    is($other->call($token, 'overview')->{cases}{open}, 0, 'an extension outside the search_path');
    is($other->call($token, 'me')->{role}, 'ana', 'the role in a connection string is ignored');
};

subtest 'sessions expire' => sub {
    for my $option (qw(idle-timeout max-session)) {
        my $other = Saga::Test::Console->start($node, "--$option=1");
        my $token = $other->sign_in('ana');
        my @kind  = $option eq 'idle-timeout' ? ('Saga-Background' => 'true') : ();
        my $call  = sub { $other->request('POST', '/api/me', '{}', Authorization => "Bearer $token", @kind) };
        ok(poll('the session to end', sub { $call->()->{status} == 401 }), "--$option ends a session whose page refreshes");
    }
};

is($console->process->stop, 0, 'SIGTERM stops it');
unlike($console->process->output, qr/secret|\Q$mina\E|4242/, 'its log has no password, token or payload');

done_testing;
