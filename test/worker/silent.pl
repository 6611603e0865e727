#!/usr/bin/env perl
# Usage: silent.pl CERTIFICATE KEY
#
# A TLS server on loopback that answers nothing.  Prints its URL, then how many requests it holds.
use strict;
use warnings;

use Carp qw(croak);
use IO::Socket::SSL;

my ($certificate, $key) = @ARGV;
my $listener = IO::Socket::SSL->new(LocalAddr => '127.0.0.1', Listen => 128, SSL_cert_file => $certificate, SSL_key_file => $key)
    or croak "could not listen: $SSL_ERROR";
my @held;

syswrite STDOUT, sprintf "https://127.0.0.1:%d\n", $listener->sockport;
while (my $client = $listener->accept) {
    push @held, $client if defined <$client>;
    syswrite STDOUT, "holding ${\ scalar @held}\n";
}
