# What the tests of saga-worker itself share.
package Saga::Test::Worker;

use strict;
use warnings;

use Digest::SHA qw(hmac_sha256);
use Exporter    qw(import);
use HTTP::Tiny;
use JSON::PP;
use MIME::Base64 qw(decode_base64 encode_base64);
use Saga::Test   qw(:all);

our @EXPORT_OK = qw(
    define_step shift_time start_saga start_sagas outcomes_of completed data_of
    start_ready_worker log_entries http_client metric health standard_signature
);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Defines a saga of one step, "call", on the queue of the same name as the saga.
sub define_step {
    my ($node, $name, %step) = @_;
    my $step = { name => 'call', queue => $name, undo => undef, retry => { delay => '10 ms' }, %step };
    return $node->safe_psql('postgres', "SELECT saga_define('$name', ${\ literal({ steps => [$step] })})");
}

sub shift_time {
    my ($node, $interval) = @_;
    $node->append_conf('postgresql.conf', "saga.time_shift = '$interval'");
    $node->reload;
    my $in_force = "SELECT current_setting('saga.time_shift', true) = '$interval'";
    return poll('the new time', sub { $node->safe_psql('postgres', $in_force) eq 't' });
}

sub start_saga {
    my ($node, $definition, $id, @replies) = @_;
    my $input = literal(@replies ? { replies => \@replies } : {});
    return $node->safe_psql('postgres', "SELECT saga_start('$definition', ${\ literal($id)}, $input)");
}

# Starts PREFIX-1 to PREFIX-COUNT in one transaction.
sub start_sagas {
    my ($node, $definition, $prefix, $count, @replies) = @_;
    my $input = literal(@replies ? { replies => \@replies } : {});
    return $node->safe_psql('postgres',
        "SELECT count(saga_start('$definition', '$prefix-' || n, $input)) FROM generate_series(1, $count) n");
}

# These three return queries.
sub outcomes_of {
    my ($id) = @_;
    return "SELECT string_agg(event, ' ' ORDER BY version) FROM saga_history
            WHERE saga_id = ${\ literal($id)} AND command IS NOT NULL";
}

sub completed {
    my ($prefix) = @_;
    return "SELECT count(*) FROM saga_instances WHERE saga_id LIKE '$prefix%' AND status = 'COMPLETED'";
}

# An expression over "data", for what the saga's first report carried.
sub data_of {
    my ($id, $expression) = @_;
    return "SELECT $expression FROM saga_data WHERE saga_id = '$id' AND command IS NOT NULL ORDER BY version LIMIT 1";
}

# Puts a [worker] header with a metrics port before the configuration, and waits for a database.
sub start_ready_worker {
    my ($node, $configuration, %env) = @_;
    my $port   = free_port();
    my $worker = start_worker($node, "[worker]\nmetrics_listen = $port\n$configuration", %env);
    $worker->wait_for_output(qr/database is up/);
    $worker->{status_url} = "http://127.0.0.1:$port";
    return $worker;
}

# Dies if a line is not JSON.
sub log_entries {
    my ($worker) = @_;
    return map { JSON::PP->new->decode($_) } $worker->output =~ /^(.*)\n/mg;
}

sub http_client {
    return HTTP::Tiny->new(proxy => undef, http_proxy => undef, keep_alive => 0);
}

sub metric {
    my ($worker, $series) = @_;
    my ($value) = http_client()->get("$worker->{status_url}/metrics")->{content} =~ /^saga_worker_\Q$series\E (\S+)$/m;
    return $value // 0;
}

# As in "200 ok".
sub health {
    my ($worker) = @_;
    my $response = http_client()->get("$worker->{status_url}/healthz");
    return "$response->{status} " . decode_json($response->{content})->{status};
}

sub standard_signature {
    my ($secret, @parts) = @_;
    return 'v1,' . encode_base64(hmac_sha256(join(q{.}, @parts), decode_base64($secret =~ s/^whsec_//r)), q{});
}

1;
