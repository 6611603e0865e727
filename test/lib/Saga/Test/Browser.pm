# Headless Chromium, driven through its DevTools pipe.  It ends when the pipe closes, and resolves no name.
package Saga::Test::Browser;

use strict;
use warnings;

use Carp qw(carp croak);
use File::Temp;
use IPC::Run;
use JSON::PP;
use MIME::Base64 qw(decode_base64);
use Time::HiRes  qw(sleep time);

my $json             = JSON::PP->new->allow_nonref->latin1;    # text stays in bytes
my $patience_seconds = $ENV{PG_TEST_TIMEOUT_DEFAULT} // 90;
my %key_codes        = (Tab => 9, Enter => 13, Escape => 27, ArrowLeft => 37, ArrowDown => 40, q{/} => 191);

sub start {
    my ($class) = @_;
    my $self    = bless { in => q{}, out => q{}, id => 0, problems => [], profile => File::Temp->newdir }, $class;
    my @command = (
        qw(chromium --headless --no-sandbox --remote-debugging-pipe --disable-gpu --disable-dev-shm-usage),
        qw(--disable-background-networking --disable-component-update --no-proxy-server --hide-scrollbars),
        '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', "--user-data-dir=$self->{profile}",
    );
    $self->{process} = IPC::Run::start(\@command, '3<', \$self->{in}, '4>', \$self->{out}, '2>', \$self->{log},
        $self->{timer} = IPC::Run::timeout($patience_seconds));

    my $tab = $self->command('Target.createTarget', url => 'about:blank');
    $self->{session} = $self->command('Target.attachToTarget', %{$tab}, flatten => \1)->{sessionId};
    $self->command($_) for qw(Runtime.enable Log.enable);
    $self->command('Emulation.setFocusEmulationEnabled', enabled => \1);
    $self->resize(1280, 800);
    return $self;
}

sub command {
    my ($self, $method, %params) = @_;
    my %request = (id => ++$self->{id}, method => $method, params => \%params);
    $request{sessionId} = $self->{session} if $self->{session};
    $self->{in} .= $json->encode(\%request) . "\0";
    utf8::downgrade($self->{in});
    $self->{timer}->start;

    my $message = {};
    while (($message->{id} // 0) != $request{id}) {
        $self->{process}->pump while index($self->{out}, "\0") < 0;
        my $text = substr $self->{out}, 0, 1 + index($self->{out}, "\0"), q{};
        chop $text;
        $message = decode_json($text);
        push @{ $self->{problems} }, $text if is_problem($message);
    }
    croak "$method: $message->{error}{message}" if $message->{error};
    return $message->{result};
}

sub is_problem {
    my ($message) = @_;
    my $event = $message->{method} // q{};
    return $event eq 'Runtime.exceptionThrown'
        || $event eq 'Log.entryAdded' && $message->{params}{entry}{source} eq 'security';
}

# Uncaught exceptions and breaches of the content security policy, since the last call.
sub take_problems {
    my ($self) = @_;
    return [ splice @{ $self->{problems} } ];
}

# The value of a JavaScript expression, in which args holds the arguments and all() is querySelectorAll().
sub evaluate {
    my ($self, $expression, @arguments) = @_;
    my $answer = $self->command(
        'Runtime.evaluate',
        expression => "((all, args) => ($expression))(s => [...document.querySelectorAll(s)], ${\ $json->encode(\@arguments)})",
        returnByValue => \1, awaitPromise => \1
    );
    croak "$expression: $answer->{result}{description}" if $answer->{exceptionDetails};
    return $json->decode(JSON::PP->new->allow_nonref->utf8->encode($answer->{result}{value}));
}

sub wait_until {
    my ($self, $expression, @arguments) = @_;
    my $deadline = time + $patience_seconds;
    while (!$self->evaluate("Boolean($expression)", @arguments)) {
        croak "timed out waiting for $expression (@arguments):\n" . $self->text('body') if time > $deadline;
        sleep 0.02;
    }
    return;
}

# Waits for an element that contains the text.
sub wait_for {
    my ($self, $selector, $text) = @_;
    return $self->wait_until('all(args[0]).some(e => e.textContent.includes(args[1]))', $selector, $text // q{});
}

sub texts {
    my ($self, $selector) = @_;
    return $self->evaluate('all(args[0]).map(e => e.textContent)', $selector);
}

sub text {
    my ($self, $selector) = @_;
    return join "\n", @{ $self->texts($selector) };
}

sub visit {
    my ($self, $url) = @_;
    return $self->command('Page.navigate', url => $url);
}

# With the mouse, so that an element that is hidden or covered is missed.
sub click {
    my ($self, $selector) = @_;
    my $middle = $self->evaluate(
        '(e => (e.scrollIntoView({block: "center"}), e.getBoundingClientRect()))(all(args[0])[0]).toJSON()', $selector);
    $self->command(
        'Input.dispatchMouseEvent', type => $_, button => 'left', clickCount => 1,
        x => $middle->{x} + $middle->{width} / 2,
        y => $middle->{y} + $middle->{height} / 2
    ) for qw(mousePressed mouseReleased);
    return;
}

sub type {
    my ($self, $text) = @_;
    return $self->command('Input.insertText', text => $text);
}

sub press {
    my ($self, @keys) = @_;
    for my $key (@keys) {
        my @key = (key => $key, windowsVirtualKeyCode => $key_codes{$key} // croak "no key $key");
        $self->command('Input.dispatchKeyEvent', type => 'keyDown', @key, $key eq 'Enter' ? (text => "\r") : ());
        $self->command('Input.dispatchKeyEvent', type => 'keyUp', @key);
    }
    return;
}

sub resize {
    my ($self, $width, $height) = @_;
    return $self->command('Emulation.setDeviceMetricsOverride',
        width => $width, height => $height, deviceScaleFactor => 1, mobile => \0);
}

sub prefer_scheme {
    my ($self, $scheme) = @_;
    return $self->command('Emulation.setEmulatedMedia', features => [ { name => 'prefers-color-scheme', value => $scheme } ]);
}

sub screenshot {
    my ($self, $path) = @_;
    open my $file, '>:raw', $path or croak "could not create $path: $!";
    print {$file} decode_base64($self->command('Page.captureScreenshot')->{data});
    close $file or croak "could not write $path: $!";
    return;
}

sub stop {
    my ($self) = @_;
    $self->{process}->finish or carp "Chromium failed: $self->{log}";
    return;
}

1;
