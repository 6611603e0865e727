# [monitor] exports health and backlog. It never holds up the work, and never shows old figures as new.
use strict;
use warnings;

use IPC::Run           qw(run);
use Saga::Test         qw(:all sql);
use Saga::Test::Sandbox;
use Saga::Test::Worker qw(:all);
use Test::More;

my $node    = start_node('main');
my $sandbox = Saga::Test::Sandbox->start;

sub scrape {
    my ($worker) = @_;
    return http_client()->get("$worker->{status_url}/metrics")->{content};
}

# Returns the first scrape that has all these lines.
sub shows {
    my ($worker, $name, @lines) = @_;
    my $text;
    my $missing = sub { $text = scrape($worker); grep { index($text, "\n$_\n") < 0 } @lines };
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    ok(eval { poll($name, sub { !$missing->() }) }, $name) or diag $text;
    return $text;
}

sub up {
    my ($value, $database, @views) = @_;
    @views = qw(health backlog outbox cases money_at_risk) if !@views;
    return map { qq(saga_monitor_up{database="$database",view="saga_$_"} $value) } @views;
}

sql(q{CREATE ROLE worker LOGIN; SELECT saga_grant('worker', 'worker')});
sql(q{CREATE DATABASE other});
$node->safe_psql('other', q{CREATE EXTENSION saga_ext; SELECT saga_grant('worker', 'worker'), saga_grant('worker', 'reader')});
define_step($node, 'mail');
sql(<<'SQL');
SELECT saga_define('order', '{"amount": "$.input.amount", "currency": "EUR", "deadline": "1 day", "steps": [
    {"name": "payment", "queue": "cards", "undo": "refund", "timeout": "10 hours", "retry": {"delay": "10 hours", "max_delay": "10 hours"}}]}');
SELECT saga_start('order', 'o-' || n, jsonb_build_object('amount', n * 100)) FROM generate_series(1, 6) n;
SELECT saga_advance(saga_id, command, CASE saga_id WHEN 'o-1' THEN 'unknown' ELSE 'succeeded' END, attempt => attempt)
FROM saga_claim('{cards}', 2);
SELECT saga_advance('o-2', 'payment', 'reversed');
SELECT FROM saga_claim('{cards}', 1);
SQL
shift_time($node, '1 hour');

my $odd    = 'a"b\c';
my $worker = start_ready_worker($node, <<"CONF", PGUSER => 'worker');
[database main]
[database $odd]
conninfo = dbname=other
[monitor]
every = 50ms
timeout = 1h
[queue mail]
url = ${\ $sandbox->url}/mail
CONF
my $other = 'a\"b\\\\c';

$worker->wait_for_output(qr/"view":\s*"saga_money_at_risk".*saga_grant\(ROLE, 'reader'\)/);
my $text = shows($worker, 'without access, the views are down', up(0, 'main'), up(1, $other));
unlike($text, qr/^saga_health_ok\{database="main"/m, 'and no check passes');

sql(q{SELECT saga_grant('worker', 'reader')});
$text = shows(
    $worker, 'with it, their figures are there', up(1, 'main'),
    'saga_health_ok{database="main",check="active"} 1',
    'saga_health_ok{database="main",check="queues"} 0',
    qq(saga_health_ok{database="$other",check="queues"} 1),
    'saga_backlog_sagas{database="main",definition="order",status="RUNNING",state="ACCEPTED"} 4',
    'saga_backlog_sagas{database="main",definition="order",status="RUNNING",state="PAYMENT_UNKNOWN"} 1',
    'saga_queue_commands{database="main",queue="cards",state="due"} 3',
    'saga_queue_commands{database="main",queue="cards",state="later"} 1',
    'saga_queue_commands{database="main",queue="cards",state="leased"} 1',
    'saga_queue_oldest_seconds{database="main",queue="cards",state="later"} 0',
    'saga_cases_open{database="main",kind="conflict"} 1',
    'saga_money_at_risk_minor_units{database="main",currency="EUR",situation="in_doubt"} 100',
    'saga_money_at_risk_minor_units{database="main",currency="EUR",situation="in_review"} 200',
    'saga_money_at_risk_orders{database="main",currency="EUR",situation="in_review"} 1'
);
is(scalar(() = $text =~ /^saga_health_ok\{database="main"/mg), sql('SELECT count(*) FROM saga_health'), 'with every check');
is(join(q{ }, map { int($_ / 3600) } grep { $_ } $text =~ /^saga_\w+_oldest_seconds\S+ (\S+)$/mg),
    '1 1 1 1 1 1 1', 'and ages of an hour');
is(scalar(grep { $_->{message} =~ /^could not read/ } log_entries($worker)), 5, 'each failure was logged once');

my $complaints;
ok(run([qw(promtool check metrics)], \$text, '>&', \$complaints), 'promtool accepts the page, with its odd label') or diag $complaints;

sql(q{SELECT saga_pause('cards'), saga_resolve('o-2', 'payment', 'succeeded', 'goodwill')});
shows($worker, 'figures follow the database', 'saga_queue_commands{database="main",queue="cards",state="paused"} 4');
ok(poll('the case to go', sub { scrape($worker) !~ /^saga_cases_open|in_review|state="due"/m }), 'and those that are over go away');

my $monitor = q{FROM pg_stat_activity WHERE usename = 'worker' AND datname = 'postgres'};

sql(<<'SQL');
ALTER VIEW saga_backlog RENAME TO real_backlog;
CREATE VIEW saga_backlog AS SELECT b.* FROM real_backlog b, pg_sleep(3600);
GRANT SELECT ON saga_backlog TO worker;
SQL
my $hanging = poll('the read', sub { sql("SELECT pid $monitor AND wait_event = 'PgSleep'") });
start_sagas($node, 'mail', 'mail', 20);
eventually_is($node, completed('mail'), 20, 'the work goes on while a read hangs');
like(scrape($worker), qr/^saga_worker_calls_total\S+ 20$/m, 'and so do scrapes');
is($worker->stop, 0, 'the worker stops without it');
is(sql("SELECT pg_terminate_backend($hanging) $monitor AND wait_event = 'PgSleep'"), 't', 'it hung all that time');

my $began = time;
$worker = start_ready_worker($node, "[monitor]\nevery = 50ms\ntimeout = 1s\n", PGUSER => 'worker');
$worker->wait_for_output(qr/saga_backlog.*statement timeout/);
shows($worker, 'the server ends a slow read, and the other views are read', up(0, 'default', 'backlog'), up(1, 'default', qw(health outbox)));
sql('DROP VIEW saga_backlog; ALTER VIEW real_backlog RENAME TO saga_backlog');
shows($worker, 'a worker can do nothing but monitor', up(1, 'default'));
cmp_ok(time - $began, '>=', 5, 'a read of a second was followed by four of rest');

subtest 'a backend that does not answer' => sub {
    my $pid = poll('the connection', sub { sql("SELECT pid $monitor AND query = 'ROLLBACK'") });
    kill 'STOP', $pid;
    $worker->wait_for_output(qr/did not answer in time/);
    kill 'CONT', $pid;
    like($worker->output, qr/could not read a view.*did not answer in time/, 'is given up');
    shows($worker, 'for another', up(1, 'default'));
};

$node->stop;
$text = shows($worker, 'a server that is down is not healthy', up(0, 'default'));
unlike($text, qr/^saga_(health|backlog|queue|cases|money)/m, 'and has no figures');
$node->start;
shows($worker, 'until it is back', up(1, 'default'));

for my $case ([ "[monitor]\n", qr/1: \[monitor\] needs metrics_listen/ ],
    [ "[worker]\nmetrics_listen = 9464\n[monitor main]\n", qr/3: write \[monitor\] alone/ ],
    [ "[worker]\nmetrics_listen = 9464\n[monitor]\ntimeout = 0s\n", qr/4: .*duration/ ])
{
    my $check = start_program([ 'saga-worker', '--check', temp_file($case->[0]) ]);
    isnt($check->finish, 0, 'a wrong section is refused');
    like($check->output, $case->[1], 'with its cause');
}

done_testing();
