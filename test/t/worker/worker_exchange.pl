# The statement that reports and claims: texts cross it unchanged, and next commands come back in it.
use strict;
use warnings;

use JSON::PP;
use Saga::Test qw(:all sql);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node    = start_node('main');
my $service = Saga::Test::Service->start;
my $holder  = Saga::Test::Service->start;
my @wide    = map { "wide$_" } 1 .. 12;

define_step($node, $_) for qw(plain bare), @wide;
my $worker = start_ready_worker($node, <<"INI");
[queue plain]
url = ${\ $service->url}
[queue bare]
url = ${\ $service->url}/bare
body = payload
[queue pair]
url = ${\ $service->url}
url.second = ${\ $holder->url}
concurrency = 80
INI

subtest 'texts that mean something in an array' => sub {
    my @texts = ('NULL', 'null', 'a"b', 'a\\', '\\"', '{a,b}', '}', q{,}, 'a b', q{'}, '","', '[1:2]={a}');
    my %input = map { $_ => { replies => [ { body => { outcome => 'succeeded', result => $_ } } ] } } @texts;
    sql("SELECT count(saga_start('plain', key, value)) FROM jsonb_each(${\ literal(\%input)})");
    eventually_is($node, q{SELECT count(*) FROM saga_data WHERE kind = 'result' AND data = to_jsonb(saga_id)},
        scalar @texts, 'are kept as ids and as results');
    unlike($worker->output, qr/round trip failed/, 'and no statement fails');
};

subtest 'the command' => sub {
    my ($call) = $service->calls(qr/^NULL$/);
    is(join(q{ }, sort keys %{ $call->{command} }),
        sql(q{SELECT string_agg(attname, ' ' ORDER BY attname) FROM pg_attribute WHERE attrelid = 'saga_command'::regclass}),
        'has the columns of saga_command, and no others');

    my $id      = 'a,"payload":1,"result":2';
    my $payload = { a => ',"result":', 'b,' => { c => 'd,', result => 1, payload => 2 }, result => [ q{,}, 'result' ] };
    sql("SELECT saga_start('bare', ${\ literal($id)}, ${\ literal($payload)})");
    eventually_is($node, outcomes_of($id), 'succeeded', 'may have an id that looks like its JSON');
    is_deeply([ map { decode_json($_->{body}) } grep { $_->{path} eq '/bare' } $service->requests ], [$payload], 'and such a payload');
};

subtest 'a full queue' => sub {
    my $steps = [ map { { name => $_, queue => 'pair', undo => undef, timeout => '10 minutes' } } qw(first second) ];
    sql("SELECT saga_define('pair', ${\ literal({ steps => $steps })})");
    sql(q{CREATE TABLE offered (saga_id text);
          CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.offered VALUES (NEW.saga_id); RETURN NULL; END';
          CREATE TRIGGER note AFTER INSERT OR UPDATE ON saga.outbox FOR EACH ROW WHEN (NEW.lane = 'pair') EXECUTE FUNCTION note()});
    start_sagas($node, 'pair', 'pair', 100, { hold => 1 });
    poll('80 first calls', sub { $service->calls(qr/^pair/) == 80 });
    is(sql('SELECT count(*) FROM offered'), 100, 'first commands wait in the database');
    $service->switch(release => 1);
    poll('80 second calls', sub { $holder->calls(qr/^pair/) == 80 });
    is(sql('SELECT count(*) FROM offered'), 100, 'but no second one does: it takes the room that the first has left');
    $holder->switch(release => 1);
    eventually_is($node, completed('pair'), 100, 'and those that waited have their turn');
};

subtest 'more room than one statement may ask for' => sub {
    my $roomy = start_ready_worker($node, join q{}, map { "[queue $_]\nurl = ${\ $service->url}\nconcurrency = 2000\n" } @wide);
    start_saga($node, $_, $_) for @wide;
    eventually_is($node, completed('wide'), scalar @wide, 'every queue is served');
    unlike($roomy->output, qr/"level":"error"|round trip failed/, 'with no error');
};

done_testing;
