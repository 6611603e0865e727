# A program that a test runs in the background.  Its output goes to a file among
# the test's logs, and it is killed when the test ends, however that ends.
package Saga::Test::Process;

use strict;
use warnings;

use Carp           qw(croak);
use File::Basename qw(basename);
use POSIX          qw(WNOHANG _exit);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

my $started = 0;

# $command is a reference to the program's name and arguments.
sub start {
    my ($class, $command, %env) = @_;
    my $name = basename($command->[0]);
    my $log  = sprintf '%s/%02d-%s.log', $PostgreSQL::Test::Utils::log_path, ++$started, $name;
    open my $output, '>', $log or croak "could not create $log: $!";

    my $pid = fork // croak "could not fork: $!";
    if ($pid == 0) {
        local @ENV{ keys %env } = values %env;
        POSIX::dup2(fileno $output, $_) for 1, 2;
        exec('setpriv', '--pdeathsig', 'KILL', @{$command}) or _exit(127);
    }
    close $output;
    return bless { name => $name, pid => $pid, log => $log }, $class;
}

sub pid {
    my ($self) = @_;
    return $self->{pid};
}

# All that it has written to stdout and stderr.
sub output {
    my ($self) = @_;
    return slurp_file($self->{log});
}

sub is_running {
    my ($self) = @_;
    $self->{status} //= $? if !defined $self->{status} && waitpid($self->{pid}, WNOHANG) > 0;
    return !defined $self->{status};
}

sub wait_until {
    my ($self, $awaited, $check) = @_;
    my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
    while (1) {
        my $was_running = $self->is_running;
        last if $check->();
        croak "$self->{name} did not $awaited:\n" . $self->output if !$was_running || time > $deadline;
        sleep 0.02;
    }
    return;
}

# Waits for the output to match, and returns the pattern's first capture.
sub wait_for_output {
    my ($self, $pattern) = @_;
    my @captures;
    $self->wait_until("print $pattern", sub { @captures = $self->output =~ $pattern });
    return $captures[0];
}

# Waits for it to end, and returns its exit status as a shell would.
sub finish {
    my ($self) = @_;
    $self->wait_until('end', sub { !$self->is_running });
    my $signal = $self->{status} & 127;
    return $signal ? 128 + $signal : $self->{status} >> 8;
}

sub signal {
    my ($self, $signal) = @_;
    kill $signal, $self->{pid} if $self->is_running;
    return;
}

sub stop {
    my ($self) = @_;
    $self->signal('TERM');
    return $self->finish;
}

sub kill9 {
    my ($self) = @_;
    $self->signal('KILL');
    return $self->finish;
}

1;
