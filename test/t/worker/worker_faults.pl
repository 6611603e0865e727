# The worker against a misbehaving provider, judged by the provider's ledger.
# QUEUED_ORDERS=50000 gives the outage its full size.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node     = start_node('main');
my $payments = Saga::Test::Sandbox->start;
my $crowd    = Saga::Test::Sandbox->start;
my $queued   = $ENV{QUEUED_ORDERS} // 2000;

define_step($node, 'pay', action => 'authorize', retry => { attempts => 1000, delay => '50 ms', max_delay => '50 ms' });
define_step($node, 'impatient', action => 'authorize', retry => { attempts => 1000, delay => '50 ms', max_delay => '50 ms' });
my $worker = start_ready_worker($node, <<"INI");
[queue pay]
url = ${\ $payments->url}/payment
[queue impatient]
url = ${\ $payments->url}/payment
timeout = 300ms
INI

subtest 'a retry meets 409 while the first charge completes' => sub {
    $payments->fault(saga_id => 'busy', fault => 'delay', ms => 600_000);
    start_saga($node, 'impatient', 'busy');
    poll('a 409', sub { $payments->requests('busy', status => 409) });
    $payments->control(POST => '/clock', { ms => 600_000 });
    shift_time($node, '10 minutes');
    eventually_is($node, completed('busy'), 1, 'the saga completes');
    like($node->safe_psql('postgres', outcomes_of('busy')), qr/^(retry )*unknown (retry )*unknown ((retry|unknown) )*succeeded$/,
        'in doubt, never rejected');
    is($payments->ledger('busy'), 'authorize', 'with one charge');
};

subtest 'bodies that PostgreSQL would not take' => sub {
    my %kept = (binary => "a NUL \x{FFFD} and bad UTF-8 \x{FFFD}\x{FFFD}", html => '<html>', huge => 'x' x 2000);
    for my $with (sort keys %kept) {
        utf8::encode($kept{$with});
        for my $status (200, 500) {
            my $id = "$with-$status";
            $payments->fault(saga_id => $id, fault => 'garble', with => $with, status => 0 + $status);
            start_saga($node, 'pay', $id);
            eventually_is($node, outcomes_of($id), 'unknown succeeded', "$id: the outcome is recorded");
            like($node->safe_psql('postgres', data_of($id, 'data')), qr/^.{0,120}\Q$kept{$with}\E.{0,160}$/, "$id: cleaned and cut");
            is($payments->ledger($id), 'authorize', "$id: one charge");
        }
    }
};

subtest 'a provider is down for two hours' => sub {
    my $definition = literal({ steps => [
        { name => 'inventory', hold => '$.input.items', ttl => '10 minutes' },
        { name => 'payment', queue => 'pay', action => 'authorize', undo => 'refund', undo_retry => { attempts => 2 } },
        { name => 'allocation', confirm => 'inventory' },
        { name => 'shipping', queue => 'unserved', pivot => \1 },
    ] });
    my $place = sub {
        my ($prefix, $first, $final) = @_;
        return $node->safe_psql('postgres', <<"SQL");
SELECT count(*) FROM saga_start_many((
    SELECT jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', '$prefix-' || n,
                                        'input', '{"items": [{"sku": "A", "quantity": 1}]}'::jsonb))
    FROM generate_series($first, least($final, $queued)) n))
SQL
    };
    my $totals = "SELECT status, reason, count(*) FROM saga_instances WHERE definition = 'order' GROUP BY 1, 2 ORDER BY 2";
    $node->safe_psql('postgres', "SELECT saga_define('order', $definition), saga_restock('A', 100000)");
    $place->('paid', 1, 5);
    eventually_is($node, "SELECT count(*) FROM saga_outbox WHERE queue = 'unserved'", 5, 'five orders are paid');

    $payments->control(POST => '/outage', { ms => 3_600_000 });
    poll('the outage', sub { !$payments->request(GET => '/healthz')->{success} });
    $node->safe_psql('postgres', "SELECT saga_cancel('paid-' || n) FROM generate_series(1, 5) n");
    $worker->wait_for_output(qr/seems down.*"pay"/);
    $place->('queued', 1000 * $_ + 1, 1000 * $_ + 1000) for 0 .. ($queued - 1) / 1000;
    is($node->safe_psql('postgres', "SELECT count(*) FROM saga_outbox WHERE saga_id LIKE 'queued%' AND attempt = 0"),
        $queued, 'no order is claimed meanwhile');

    shift_time($node, '130 minutes');
    $payments->process->signal('USR1');
    eventually_is($node, "SELECT count(*) FROM saga_instances WHERE saga_id LIKE 'paid%' AND status = 'CANCELLED'", 5,
        'the refunds finish by themselves, before any sweep');
    is($payments->ledger("paid-$_"), 'authorize, refund', "refund $_ was made once") for 1 .. 5;
    poll('the sweep', sub { $node->safe_psql('postgres', 'SELECT saga_sweep(5000)') == 0 });
    is($node->safe_psql('postgres', $totals), "CANCELLED|cancelled|5\nCANCELLED|hold_lost|$queued", 'the queued orders lapse');
    is((grep { ($_->{saga_id} // q{}) =~ /^queued/ } @{ $payments->control(GET => '/requests') }), 0, 'and none reached the provider');
};
is($worker->stop, 0, 'the worker stops');

subtest 'a thousand calls in flight' => sub {
    define_step($node, 'crowd', timeout => '1 hour');
    $crowd->fault(fault => 'delay', ms => 600_000, times => 0);
    my $busy = start_ready_worker($node, "[queue crowd]\nurl = ${\ $crowd->url}/mail\nconcurrency = 1000");
    start_sagas($node, 'crowd', 'crowd', 1000);
    poll('all to arrive', sub { @{ $crowd->control(GET => '/ledger') } == 1000 });
    $crowd->control(POST => '/clock', { ms => 600_000 });
    eventually_is($node, completed('crowd'), 1000, 'all complete');
    cmp_ok(metric($busy, 'round_trips_total{database="default",result="ok"}'), '<', 1000, 'reported in batches');

    my ($peak_kb) = slurp_file("/proc/${\ $busy->pid}/status") =~ /^VmHWM:\s*(\d+)/m;
    note "peak resident memory: $peak_kb kB";
    cmp_ok($peak_kb, '<=', 100 * 1024, 'in at most 100 MB') if !$ENV{SAGA_SANITIZED};
    is($busy->stop, 0, 'the worker stops');
};

done_testing();
