# saga-console against a small shop, and a client that calls it as its page does.
package Saga::Test::Console;

use strict;
use warnings;

use Carp     qw(croak);
use Exporter qw(import);
use HTTP::Tiny;
use JSON::PP;
use PostgreSQL::Test::Utils qw(append_to_file);
use Saga::Test              qw(start_node start_program);

our @EXPORT_OK = qw(start_shop admit_staff);

# stuck(ID) leaves a saga with a refund that has failed.
sub start_shop {
    my ($name, %options) = @_;
    my $node = start_node($name, conf => 'max_connections = 30', %options);
    $node->safe_psql('postgres', <<'SQL');
        SELECT saga_define('order', '{"steps": [
            {"name": "payment", "queue": "payments", "undo": "refund", "state": "PAID"},
            {"name": "shipping", "queue": "shipping", "pivot": true},
            {"name": "receipt", "queue": "mail"}]}');
        SELECT saga_define('trip', '{"steps": [
            {"name": "quote", "wait": "1 hour", "stale_after": "1 millisecond"},
            {"parallel": [{"name": "flight", "queue": "flights", "undo": "cancel_flight"},
                          {"name": "hotel", "queue": "hotels", "undo": null, "args": {"room": "$.results.quote.room"}}]}]}');
        CREATE FUNCTION report(id text, queue text, command text, outcome text) RETURNS void LANGUAGE sql AS $$
            SELECT saga_claim(ARRAY[queue], 1000);
            SELECT saga_advance(id, command, outcome, attempt => 1);
        $$;
        CREATE FUNCTION stuck(id text, input jsonb DEFAULT '{}') RETURNS void LANGUAGE sql AS $$
            SELECT saga_start('order', id, input);
            SELECT report(id, 'payments', 'payment', 'succeeded');
            SELECT report(id, 'shipping', 'shipping', 'rejected');
            SELECT report(id, 'payments', 'payment.undo', 'rejected');
        $$;
SQL
    return admit_staff($node);
}

# The roles mina (operator), ana (reader) and guest (nothing) have the password ROLE-secret.  The server
# lets in the role trusted without one.
sub admit_staff {
    my ($node) = @_;
    $node->safe_psql('postgres', <<'SQL');
        CREATE ROLE mina LOGIN PASSWORD 'mina-secret';
        CREATE ROLE ana LOGIN PASSWORD 'ana-secret';
        CREATE ROLE guest LOGIN PASSWORD 'guest-secret';
        CREATE ROLE trusted LOGIN PASSWORD 'trusted-secret';
        SELECT saga_grant('mina', 'operator'), saga_grant('ana', 'reader'), saga_grant('trusted', 'operator');
SQL
    $node->append_conf('postgresql.conf', "listen_addresses = '127.0.0.1'");
    my $rules = $node->data_dir . '/pg_hba.conf';
    unlink $rules;
    append_to_file($rules, <<'RULES');
local all         all                  trust
local replication all                  trust
host  all         trusted 127.0.0.1/32 trust
host  all         all     127.0.0.1/32 scram-sha-256
RULES
    $node->restart;
    return $node;
}

# It is given no host, and a role and a password of its own, which it must never use.
sub start {
    my ($class, $node, @options) = @_;
    delete local $ENV{PGHOST};
    my %env     = (PGPORT => $node->port, PGDATABASE => 'postgres', PGUSER => 'mina', PGPASSWORD => 'mina-secret');
    my $process = start_program([ qw(saga-console --port 0), @options ], %env);
    my $origin  = $process->wait_for_output(qr{(http://[^/]+)/});
    return bless { process => $process, origin => $origin }, $class;
}

sub process {
    my ($self) = @_;
    return $self->{process};
}

sub origin {
    my ($self) = @_;
    return $self->{origin};
}

# Returns HTTP::Tiny's response.  A header that is given as undef is left out.
sub request {
    my ($self, $method, $path, $content, %headers) = @_;
    my $host = delete $headers{Host} // $self->{origin} =~ s{http://}{}r;
    %headers = (Origin => "http://$host", 'Content-Type' => 'application/json', %headers);
    delete @headers{ grep { !defined $headers{$_} } keys %headers };

    my ($port) = $self->{origin} =~ /(\d+)$/;
    return HTTP::Tiny->new(http_proxy => undef, https_proxy => undef, proxy => undef)->request(
        $method,
        'http://' . ($host =~ s/(:\d+)?$/:$port/r) . $path,
        { peer => '127.0.0.1', headers => \%headers, content => $content }
    );
}

# Returns the answer, or {status, error}.  Text stays in bytes.
sub call {
    my ($self, $token, $name, %arguments) = @_;
    my $json     = JSON::PP->new->latin1;
    my $body     = $json->encode({ map { $_ => "$arguments{$_}" } keys %arguments });
    my $response = $self->request('POST', "/api/$name", $body, Authorization => $token && "Bearer $token");
    my $answer   = $json->decode($response->{content});
    return $response->{success} ? $answer : { %{$answer}, status => $response->{status} };
}

sub sign_in {
    my ($self, $role) = @_;
    my $answer = $self->call(undef, 'sign-in', role => $role, password => "$role-secret");
    return $answer->{token} // croak "$role could not sign in: $answer->{error}";
}

1;
