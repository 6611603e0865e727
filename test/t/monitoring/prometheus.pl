# The alert rules under promtool, and they and the dashboard's queries against a real Prometheus, worker and database.
use strict;
use warnings;

use Cwd qw(abs_path);
use JSON::PP;
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Sandbox;
use Saga::Test::Worker qw(:all);
use Test::More;

my $tests = 'test/t/monitoring/alerts_test.yml';
for my $arguments ('check rules --lint-fatal monitoring/alerts.yml', "test rules $tests") {
    my $promtool = start_program([ 'promtool', split q{ }, $arguments ]);
    is($promtool->finish, 0, "promtool $arguments") or diag $promtool->output;
}

my $rules = slurp_file('monitoring/alerts.yml');
is_deeply([ grep { slurp_file($tests) !~ /alertname="$_"/ } $rules =~ /alert: (\w+)/g ], [], 'every alert fires in a test');

# Some metrics appear only in trouble, so a misspelt name would go unnoticed below.
my $source = join q{}, map { slurp_file($_) } glob 'worker/*.c worker/*/*.c';
my @names  = map { /\b(saga_\w+)/g } $rules =~ /^ +expr: (.*?)^ +(?:for|labels):/msg;
is_deeply([ grep { $source !~ /\{\s*"$_",/ } @names ], [], 'the worker has every metric that the rules read');

my $node    = start_node('main');
my $sandbox = Saga::Test::Sandbox->start;
$node->safe_psql('postgres', <<'SQL');
CREATE ROLE grafana LOGIN;
SELECT saga_grant('grafana', 'reader');
SELECT saga_define('order', '{"amount": 500, "currency": "EUR", "labels": {"channel": "$.input.channel"}, "steps": [
    {"name": "payment", "queue": "payment", "undo": "refund"}, {"name": "shipping", "queue": "unserved", "pivot": true}]}');
SELECT saga_define('plain', '{"steps": [{"name": "nap", "wait": "1 day"}]}');
SELECT saga_start('order', 'o-' || n, '{"channel": "web"}') FROM generate_series(1, 4) n;
SQL

# Two workers report on the one database, which must not double a figure.
my @workers = map { start_ready_worker($node, "[monitor]\nevery = 200ms\n[queue payment]\nurl = ${\ $sandbox->url}/payment\n") } 1, 2;
eventually_is($node, q{SELECT count(*) FROM saga_outbox WHERE queue = 'unserved'}, 4, 'four orders are paid');
$node->safe_psql('postgres', q{SELECT saga_advance('o-1', 'shipping', 'succeeded'), saga_advance('o-1', 'payment', 'reversed')});

my $address       = '127.0.0.1:' . free_port();
my $configuration = encode_json(
    {
        global         => { scrape_interval => '500ms', evaluation_interval => '500ms' },
        rule_files     => [abs_path('monitoring/alerts.yml')],
        scrape_configs =>
            [ { job_name => 'saga-worker', static_configs => [ { targets => [ map { $_->{status_url} =~ m{//(.*)} } @workers ] } ] } ],
    }
);
my $prometheus = start_program(
    [
        'prometheus', "--web.listen-address=$address", '--config.file=' . temp_file($configuration),
        '--storage.tsdb.path=' . PostgreSQL::Test::Utils::tempdir()
    ]
);
$prometheus->wait_for_output(qr/Server is ready/);

sub series {
    my ($query) = @_;
    my $response = http_client()->post_form("http://$address/api/v1/query", { query => $query });
    $response->{success} or BAIL_OUT("$query: $response->{content}");
    return @{ decode_json($response->{content})->{data}{result} };
}

# The same expansions as Grafana's, for these choices.
my $dashboard = decode_json(slurp_file('monitoring/dashboard.json'));
my %chosen    = (job => '.+', database => '.+', definition => 'order', label => 'channel');

sub expanded {
    my ($query) = @_;
    $query =~ s/\$\{(\w+):sqlstring\}/literal($chosen{$1})/ge;
    $query =~ s/\$(job|database)\b/$chosen{$1}/g;
    $query =~ s/\$__rate_interval/10m/g;
    $query =~ s/\$__timeFrom\(\)/'2020-01-01T05:01:17Z'/g;
    $query =~ s/\$__timeTo\(\)/'2200-01-01T05:01:17Z'/g;
    return $query;
}

# Rows for SQL. For PromQL, each series as its legend and value.
sub answer {
    my ($target) = @_;
    return $node->safe_psql('postgres', expanded($target->{rawSql}), extra_params => [qw(-U grafana)]) if $target->{rawSql};
    my $legend = $target->{legendFormat} // q{};
    return join ', ', sort map { ($legend =~ s/\{\{(\w+)\}\}/$_->{metric}{$1}/gr) . "=$_->{value}[1]" } series(expanded($target->{expr}));
}

my %expected = (
    'Failing checks'                   => qr/^=[1-9]$/,
    'Views that cannot be read'        => qr/^=0$/,
    'Open cases'                       => qr/^=1$/,
    'Workers'                          => qr/^=2$/,
    'Health'                           => qr/^active=1, .*sweep=0/,
    'Money in review or in doubt'      => qr/^EUR\|in_review\|1\|500\|\d{4}-.*\z/,
    'Orders in review or in doubt'     => qr/^EUR in_review=1$/,
    'Unfinished sagas'                 => qr/^order ACCEPTED=3$/,
    'Longest time in a state'          => qr/^order ACCEPTED=[\d.]+$/,
    'Commands'                         => qr/^unserved due=3$/,
    'Longest wait for a worker'        => qr/^unserved=[\d.]+$/,
    'Calls to providers'               => qr/^payment succeeded=[\d.]+$/,
    'Mean time of a call'              => qr/^payment=\S+$/,
    'Completion by label'              => qr/^web\|4\|1\|0\|3\|25[.]0\z/,
    'Funnel by label'                  => qr/^web\|payment\|4\|4\|0\nweb\|shipping\|4\|1\|0\z/,
    'In the queue and at the provider' => qr/^[\d-]+\|payment\|4(?:\|[\d.e-]+){4}$/m,
);
my %targets = map { $_->{title} => $_->{targets}[0] } map { $_->{panels} ? @{ $_->{panels} } : $_ } @{ $dashboard->{panels} };
is_deeply([ sort keys %targets ], [ sort keys %expected ], 'every panel is listed here');

sub panel_shows {
    my ($title, $pattern, $when) = @_;
    my $got;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return ok(eval { poll($title, sub { ($got = answer($targets{$title})) =~ $pattern }) }, "$title$when") || diag $got;
}

poll('both workers', sub { series('saga_cases_open') == 2 });
panel_shows($_, $expected{$_}, q{}) for sort keys %expected;

sub choices {
    my ($name)  = @_;
    my ($query) = map { $_->{query} } grep { $_->{name} eq $name } @{ $dashboard->{templating}{list} };
    my ($selector, $label) = $query =~ /^label_values\((.*), (\w+)\)$/;
    return answer($label ? { expr => "group by ($label) ($selector)", legendFormat => "{{$label}}" } : { rawSql => "$query ORDER BY 1" });
}

is(join(q{ }, map { choices($_) } qw(job database definition label)), "saga-worker=1 default=1 order\nplain channel", 'the variables');
{
    local $chosen{definition} = 'plain';
    is(choices('label'), '(none)', 'a definition without labels has a choice too');
}

sub alerts {
    return join q{ }, sort map { join q{:}, grep { defined } @{ $_->{metric} }{qw(alertname check)} } series('ALERTS');
}
ok(poll('an alert', sub { alerts() =~ /SagaHealthCritical:sweep/ }), 'with no sweep, an alert is on its way');

$node->safe_psql('postgres', q{SELECT saga_resolve('o-1', 'payment', 'succeeded', 'goodwill')});
panel_shows('Open cases', qr/^=0$/, ', once there are none');

$node->stop;
panel_shows($_, qr/\A\z/, ' is unknown without a database') for 'Failing checks', 'Open cases';
ok(poll('an alert', sub { alerts() =~ /SagaDatabaseUnreachable SagaMonitorFailing/ }), 'which alerts too');

done_testing();
