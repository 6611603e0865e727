# Runs test/worker/service.pl: a service whose replies are scripted, for tests of what is on the wire.
package Saga::Test::Service;

use strict;
use warnings;

use JSON::PP;
use PostgreSQL::Test::Utils;
use Saga::Test qw(start_program);

# Any options are IO::Socket::SSL's, and make it speak TLS.
sub start {
    my ($class, %tls) = @_;
    my $directory = PostgreSQL::Test::Utils::tempdir();
    append_to_file("$directory/requests", q{});
    my $process = start_program([ 'test/worker/service.pl', $directory, %tls ]);
    return bless { directory => $directory, url => $process->wait_for_output(qr/^(http.*)\n/m) }, $class;
}

sub url {
    my ($self) = @_;
    return $self->{url};
}

sub requests {
    my ($self) = @_;
    return map { decode_json($_) } slurp_file("$self->{directory}/requests") =~ /^(.+)\n/mg;
}

# The requests that carried a command, which is parsed into {command}, for sagas whose id matches.
sub calls {
    my ($self, $pattern) = @_;
    my @calls = grep { $_->{method} eq 'POST' } $self->requests;
    $_->{command} = JSON::PP->new->decode($_->{body}) for @calls;
    return grep { $_->{command}{saga_id} =~ $pattern } @calls;
}

# Turns "release", "down" or "broken" on or off.
sub switch {
    my ($self, $name, $on) = @_;
    return $on ? append_to_file("$self->{directory}/$name", q{}) : unlink "$self->{directory}/$name";
}

1;
