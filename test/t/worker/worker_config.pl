# saga-worker's command line and configuration file.
use strict;
use warnings;

use IO::Socket::INET;
use Saga::Test qw(:all);
use Test::More;

sub run_worker {
    my (@arguments) = @_;
    my $process = start_program([ 'saga-worker', @arguments ], SECRET => 'whsec_dGVzdA==', BLANK => q{ }, LINES => "a\nb");
    return ($process->finish, $process->output);
}

like((run_worker('--version'))[1], qr/\Asaga-worker \d+[.]\d+[.]\d+\n\z/, '--version');
like((run_worker('--help'))[1],    qr/--check/,                           '--help');
is((run_worker('--bogus'))[0], 2, 'an unknown option');
like((run_worker('-c', 'no/such'))[1], qr{^no/such: could not read the file: No such}, 'a missing file');
is((run_worker('--check', 'worker/saga-worker.conf'))[0], 0, 'the sample is valid');

my $queue    = "[queue q]\nurl = http://127.0.0.1/\n";
my $bom      = "\xEF\xBB\xBF";
my $key_file = temp_file("${bom}whsec_dGVzdA==\r\n");
my %valid    = (
    'BOM, CRLF and stray spaces' => "$bom  [ queue   q ] \r\n\turl=http://127.0.0.1/ \r\n   rate =  5\t\r\n timeout = 2 s",
    'comments'                   => "# caf\xE9\n${queue}rate = 5 ; a second\ntimeout = 1s # at most\n",
    'comments that are plain'    => "${queue}rate = 5 #five\nsource = shop # ours\nheader.X = env:SECRET ;token\n",
    'quotes'                     => qq{[queue "q"]\nconnector = "http"\nurl = 'http://127.0.0.1/'\nrate = "5" #five\nsigning_secret = "env:SECRET"},
    'no-break spaces'            => "${queue}rate\xC2\xA0=\xC2\xA05\xC2\xA0# five",
    'secrets'                    => "${queue}signing_secret = env:SECRET\nwebhook_secret = file:$key_file\n",
    'a long line'                => $queue . 'header.X = ' . ('x' x 4000) . "\n",
    'long names that differ late' => join(q{}, map { '[queue ' . ('q' x 60) . "$_]\nurl = http://127.0.0.1/\n" } 1, 2),
);
is((run_worker('--check', temp_file($valid{$_})))[0], 0, "valid: $_") for sort keys %valid;

my @invalid = (
    [ q{},                                          q{ there is nothing to do} ],
    [ "url = x\n$queue",                            q{1: "url" comes before any [section]} ],
    [ "\n[queue q]\n",                              q{2: [queue q] needs "url"} ],
    (map { [ "[queue q]\nconnector = $_\napi_key = env:SECRET", q{1: [queue q] needs "url"} ] } qw(stripe toss easypost)),
    [ "[queue]\nurl = http://127.0.0.1/",           q{1: name the queue} ],
    [ "[queues q]\n",                               q{1: unknown section [queues]} ],
    [ "$queue$queue",                               q{3: [queue q] is already on line 1} ],
    [ "${queue}url = http://127.0.0.1/",            q{3: "url" is already set on line 2} ],
    [ "${queue}header.X = Shop #2",                 q{3: header.X: the # or ; may be text} ],
    [ "${queue}header.X = text/html ; q=0.9",       q{3: header.X: the # or ; may be text} ],
    [ "${queue}source = Shop #2",                   q{3: source: the # or ; may be text} ],
    [ "${queue}source = \"Shop",                    q{3: the value of source has no closing quote} ],
    [ "${queue}source = \"a\", \"b\"",              q{3: the value of source goes on after its closing quote} ],
    [ "${queue}source = “Shop”",                    q{3: the value of source begins with a curly quote} ],
    [ $queue =~ tr/\n/\r/r,                         q{1: lines must end in LF or CRLF} ],
    [ "${queue}words",                              q{3: expected [section] or key = value} ],
    [ "${queue}concurency = 1",                     q{3: unknown key "concurency"; this [queue] takes connector, concurrency} ],
    [ "${queue}connector = smtp",                   q{3: unknown connector "smtp"} ],
    [ "${queue}concurrency = 0",                    q{3: concurrency must be a whole number} ],
    [ "${queue}rate = 99999999999999999999",        q{3: rate must be a whole number} ],
    [ "${queue}timeout = 10",                       q{3: timeout must be a duration} ],
    [ "${queue}ca_file = no/such",                  q{3: ca_file must be the path of a readable file} ],
    [ "${queue}signing_secret = hunter22",          q{3: signing_secret is a secret} ],
    [ "${queue}signing_secret = env:UNSET",         q{3: signing_secret: the environment variable UNSET is not set} ],
    [ "${queue}signing_secret = env:BLANK",         q{3: signing_secret is empty} ],
    [ "${queue}signing_secret = file:no/such",      q{3: signing_secret: could not read "no/such"} ],
    [ "${queue}webhook_secret = env:LINES",         q{3: webhook_secret must be whsec_} ],
    [ "${queue}header.X = env:LINES",               q{3: header.X is not a header} ],
    [ $queue . 'header.X = ' . ('x' x 9000),        q{3: a line has at most} ],
    [ "[queue q]\nurl = ftp://127.0.0.1/",          q{2: url must be an http:// or https:// URL} ],
    [ "[queue q]\nurl = http://u:hunter22\@h/",     q{2: url must be an http:// or https:// URL} ],
    [ "${queue}[worker]\nlog_level = loud",         q{4: log_level must be debug|info|warn|error} ],
    [ "${queue}[worker]\nmetrics_listen = 70000",   q{4: metrics_listen must be a port} ],
    [ "${queue}[database]\nconninfo = pw=hunter22", q{4: conninfo is not a libpq connection string} ],
    [ "\xFF\xFE[\0q\0",                             q{1: this is not UTF-8 text} ],
);
for (@invalid) {
    my ($text, $error) = @{$_};
    my $file = temp_file($text);
    my ($status, $output) = run_worker('--check', '-c', $file);
    like("$status $output", qr/\A(?!.*hunter22)2 \Q$file:$error\E/s, "refused: $error");
}

my (undef, $all) = run_worker('--check', temp_file("${queue}rate = x\ntimeout = x\n"));
is_deeply([ $all =~ /:(\d+): /g ], [ 3, 4 ], 'every error is listed');

my $taken = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1);
like(join(q{ }, run_worker(temp_file("${queue}[worker]\nmetrics_listen = ${\ $taken->sockport}"))),
    qr/^1 .*could not listen.*already in use/, 'a port in use ends the worker, with the cause');

done_testing();
