# What saga-worker --check says of [kafka] sections.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;
use version;

my $secret = 'correct-horse-battery';
my $kafka  = "[kafka]\nbrokers = 127.0.0.1:${\ free_port()}\n";

sub check {
    my ($configuration) = @_;
    my $process = start_program([ 'saga-worker', '--check', '-c', temp_file($configuration) ], SECRET => $secret);
    return ($process->finish, $process->output);
}

my ($status, $output) = check($kafka . <<'INI');
property.security.protocol = sasl_ssl
property.sasl.mechanism = SCRAM-SHA-512
property.sasl.username = saga
property.sasl.password = env:SECRET
producer.compression.type = gzip
consumer.auto.offset.reset = latest
relay_topics = orders, stock
INI
is($status, 0, 'SASL and TLS can be set, and a relay needs no queue') or diag $output;

my ($library) = (run_command([qw(pkg-config --modversion rdkafka)]))[0];
is(!!($output =~ /SCRAM with librdkafka \S+ cannot log in to Kafka 4/), version->parse("v$library") < version->parse('v2.6.1'),
    'a librdkafka whose SCRAM Kafka 4 refuses is named');

for my $case (
    [ "property.sasl.password = $secret",         qr/:3: property.sasl.password is a secret/ ],
    [ 'property.sasl.pasword = env:SECRET',       qr/:3: librdkafka has no property "sasl.pasword"/ ],
    [ 'property.security.protocol = env:SECRET',  qr/:3: librdkafka .* refuses this value of security.protocol/ ],
    [ 'consumer.enable.auto.offset.store = true', qr/:3: .* cannot be set: an offset must wait/ ],
    [ 'producer.acks = 0',                        qr/:1: librdkafka refuses these properties: .*acks/ ],
    [ "property.security.protocol = ssl\nproperty.ssl.ca.location = missing.pem", qr/:1: .*ssl.ca.location/ ],
    [ 'reply_topics = replies',                   qr/:3: reply_topics needs a dead_letter_topic/ ],
    [ "reply_topics = a, b\ndead_letter_topic = b", qr/:4: dead_letter_topic cannot be one of/ ],
    [ 'relay_topics = a, b/c',                    qr/:3: relay_topics: a topic's name/ ],
    [ 'undo_actions = CANCEL, RESERVE',           qr/:3: an action cannot be in both/ ],
    [ 'id_field =',                               qr/:3: id_field is empty/ ],
    [ "[queue a]\nconnector = kafka\ncluster = eu", qr/:5: \[queue a\] needs a section \[kafka eu\]/ ],
    [ "[queue 결제]\nconnector = kafka",          qr/:3: topic: a topic's name/ ])
{
    my ($lines, $message) = @{$case};
    ($status, $output) = check("$kafka$lines\n");
    ok($status != 0 && $output =~ $message && index($output, $secret) < 0, 'refused: ' . $lines =~ tr/\n/ /r)
        or diag $output;
}

done_testing();
