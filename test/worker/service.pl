#!/usr/bin/env perl
# Usage: service.pl DIRECTORY [TLS_OPTION VALUE]...
#
# An HTTP service on loopback that appends every request to DIRECTORY/requests, and answers as the
# command's payload asks:
#   {"replies": [REPLY, ...]}  one for each attempt, the last for ever; the default is a success
#   {ACTION: [REPLY, ...]}     the same, for that action alone
#   REPLY is {"status", "headers", "body"}, or has "echo": HEADER, "long": BYTES, "hang_up" or "hold"
# A held reply waits for DIRECTORY/release.  While DIRECTORY/down exists, everything gets 503;
# while DIRECTORY/broken does, every POST gets 500.
use strict;
use warnings;

use Carp qw(croak);
use IO::Socket::INET;
use JSON::PP;
use Time::HiRes qw(sleep time);

my ($directory, %tls) = @ARGV;
my $json = JSON::PP->new->utf8;

sub read_request {
    my ($client) = @_;
    my $first = <$client> // return;
    my %request = (at => time, connection => $$);
    @request{qw(method path)} = split q{ }, $first;
    while (my ($name, $value) = (<$client> // q{}) =~ /^([^:]+): *(.*?)\r\n/) {
        $request{headers}{ lc $name } = $value;
    }
    read $client, $request{body}, $request{headers}{'content-length'} // 0;

    open my $log, '>>', "$directory/requests" or croak "could not record: $!";
    syswrite $log, $json->encode(\%request) . "\n";
    close $log;
    return \%request;
}

sub choose_reply {
    my ($request) = @_;
    return { status => 503 } if -e "$directory/down";
    return { status => 405 } if $request->{method} ne 'POST';
    return { status => 500 } if -e "$directory/broken";
    my $command = $json->decode($request->{body});
    my $replies = $command->{payload}{ $command->{action} // q{} } // $command->{payload}{replies} // [ {} ];
    return $replies->[ ($command->{attempt} // 1) - 1 ] // $replies->[-1];
}

sub serve {
    my ($client) = @_;
    my $parent = getppid;
    return if %tls && !IO::Socket::SSL->start_SSL($client, SSL_server => 1, %tls);
    while (my $request = read_request($client)) {
        my $reply = choose_reply($request);
        sleep 0.02 while $reply->{hold} && !-e "$directory/release" && getppid == $parent;
        return if $reply->{hang_up} || getppid != $parent;

        my $body = $reply->{echo} ? $request->{headers}{ $reply->{echo} } : $reply->{body};
        if ($reply->{long}) { $body = { outcome => 'succeeded', result => { text => 'x' x $reply->{long} } } }
        $body //= $reply->{status} ? q{} : { outcome => 'succeeded' };
        if (ref $body) { $body = $json->encode($body) }
        my %headers = ('Content-Length' => length $body, %{ $reply->{headers} // {} });
        print {$client} join("\r\n", 'HTTP/1.1 ' . ($reply->{status} // 200) . ' -',
            (map { "$_: $headers{$_}" } keys %headers), q{}, $body);
    }
    return;
}

require IO::Socket::SSL if %tls;
local $SIG{CHLD} = 'IGNORE';
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 128) or croak "could not listen: $!";
syswrite STDOUT, sprintf "%s://127.0.0.1:%d\n", %tls ? 'https' : 'http', $listener->sockport;
while (my $client = $listener->accept) {
    next if fork // croak "could not fork: $!";
    close $listener;
    serve($client);
    exit;
}
