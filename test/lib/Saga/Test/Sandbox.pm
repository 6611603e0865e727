# A running saga-sandbox, and its control requests.  sandbox/README.md describes them.
package Saga::Test::Sandbox;

use strict;
use warnings;

use Carp qw(croak);
use HTTP::Tiny;
use JSON::PP;
use MIME::Base64 qw(encode_base64);
use Saga::Test   qw(start_program);

my $json = JSON::PP->new->latin1->canonical;

sub start {
    my ($class, @options) = @_;
    my $process = start_program([ 'saga-sandbox', @options ]);
    return bless {
        process => $process,
        url     => $process->wait_for_output(qr{^(http://\S+)\n}),
        client  => HTTP::Tiny->new(keep_alive => 0, map { $_ => undef } qw(proxy http_proxy https_proxy)),
    }, $class;
}

sub url {
    my ($self) = @_;
    return $self->{url};
}

sub process {
    my ($self) = @_;
    return $self->{process};
}

# HTTP::Tiny's response, with the body parsed under `json`.  A reference is sent as JSON.
sub request {
    my ($self, $method, $path, $body, %headers) = @_;
    $body = $json->encode($body) if ref $body;
    my $response =
        $self->{client}->request($method, $self->{url} . $path, { headers => \%headers, content => $body // q{} });
    $response->{json} = eval { $json->decode($response->{content}) };
    return $response;
}

# A request that must succeed.  Returns the parsed body.
sub control {
    my ($self, @request) = @_;
    my $response = $self->request(@request);
    croak "$request[1]: $response->{status} $response->{content}" if !$response->{success};
    return $response->{json};
}

# Calls Stripe as its dashboard, or the shop's own code, would.  The call must succeed.
sub stripe {
    my ($self, $method, $path, %form) = @_;
    my $body = $self->{client}->www_form_urlencode(\%form);
    return $self->control($method, "/stripe/v1/$path", $body, Authorization => 'Bearer sk_test_dashboard');
}

sub toss {
    my ($self, $method, $path, $body) = @_;
    my $credentials = encode_base64('test_sk_dashboard:', q{});
    return $self->control($method, "/toss/v1/$path", $body, Authorization => "Basic $credentials");
}

sub fault {
    my ($self, %rule) = @_;
    return $self->control(POST => '/faults', \%rule);
}

sub settle {
    my ($self, $saga_id, $succeed) = @_;
    return $self->control(POST => '/settle', { saga_id => $saga_id, succeed => $succeed ? \1 : \0 })->{settled};
}

# A dashboard's refund, or a late charge.
sub plant {
    my ($self, $what, $provider, $saga_id, %more) = @_;
    return $self->control(POST => "/plant/$what", { provider => $provider, saga_id => $saga_id, %more });
}

# How many requests had this action, for whichever saga.
sub count_of {
    my ($self, $action) = @_;
    return scalar grep { $_->{action} eq $action } @{ $self->control(GET => '/requests') };
}

sub rows {
    my ($self, $path, $saga_id, %wanted) = @_;
    my $query = $saga_id =~ s/([^\w-])/sprintf '%%%02X', ord $1/gaer;
    my @rows  = @{ $self->control(GET => "$path?saga_id=$query") };
    for my $key (keys %wanted) {
        @rows = grep { $_->{$key} eq $wanted{$key} } @rows;
    }
    return @rows;
}

# What was done for a saga, such as "authorize 1999 USD, cancel 1999 USD".
sub ledger {
    my ($self, $saga_id, %wanted) = @_;
    return summary($self->rows('/ledger', $saga_id, %wanted));
}

# The same for one payment or shipment, whoever did it.
sub ledger_of {
    my ($self, $object_id) = @_;
    return summary(grep { $_->{object_id} eq $object_id } @{ $self->control(GET => '/ledger') });
}

sub summary {
    my (@rows) = @_;
    return join ', ', map {
        join q{ }, grep { defined } @{$_}{qw(action amount currency)}
    } @rows;
}

# The list of a saga's requests that have the given values.
sub requests {
    my ($self, $saga_id, %wanted) = @_;
    return $self->rows('/requests', $saga_id, %wanted);
}

1;
