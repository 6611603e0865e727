# A team's own service is told whether a rejection is the last, and each answer counts for its own try.
use strict;
use warnings;

use JSON::PP;
use Saga::Test qw(:all sql);
use Saga::Test::Service;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node    = start_node('main');
my $service = Saga::Test::Service->start;
my $no      = { body => { outcome => 'rejected' } };

sub await_rejection {
    my ($id) = @_;
    return eventually_is($node, "SELECT state FROM saga_instances WHERE saga_id = '$id'", 'CALL_REJECTED', "$id waits");
}

define_step($node, $_, on_reject => { wait => '1 hour', times => 2 }) for qw(http local);
sql(<<'SQL');
CREATE FUNCTION pay(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF (command ->> 'may_retry')::boolean THEN PERFORM saga_reject('try again'); END IF;
    RETURN command -> 'payload';
END $$;
SQL
my $worker = start_ready_worker($node, <<"INI");
[queue http]
url = ${\ $service->url}
[queue local]
connector = postgres
conninfo = dbname=postgres
function = public.pay
INI

start_saga($node, 'http', 'by-http', $no, $no);
await_rejection('by-http');
sql(q{SELECT saga_amend('by-http', '{"replies": null}')});
eventually_is($node, outcomes_of('by-http'), 'rejected succeeded', 'the second try succeeds');
is(
    join(', ', map { "$_->{headers}{'ce-mayretry'} " . encode_json([ $_->{command}{may_retry} ]) } $service->calls(qr/by-http/)),
    'true [true], false [false]', 'the header and the body say which try is the last'
);

start_saga($node, 'local', 'by-sql');
await_rejection('by-sql');
sql(q{SELECT saga_amend('by-sql', '{"card": "b"}')});
eventually_is($node, outcomes_of('by-sql'), 'rejected succeeded', 'a function is told too, and its stored rejection is not replayed');
is(sql(q{SELECT data FROM saga_data WHERE saga_id = 'by-sql' AND kind = 'result'}), '{"card": "b"}', 'it gets the new payload');

is(sql('SELECT count(*) FROM saga_cases'), 0, 'no report was a conflict');
is($worker->stop, 0, 'the worker ends cleanly');
done_testing();
