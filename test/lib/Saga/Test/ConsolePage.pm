# The console's page in a browser, used by keyboard and mouse as a person would.
package Saga::Test::ConsolePage;

use strict;
use warnings;

use parent 'Saga::Test::Browser';

use Carp qw(croak);
use PostgreSQL::Test::Utils;

my $shift = 8;

# Shows the sign-in form.  The page's own timer is stopped, so that it never refreshes under a test's hands.
sub open_console {
    my ($class, $console) = @_;
    my $self = $class->start;
    $self->command('Page.enable');
    $self->command('Page.addScriptToEvaluateOnNewDocument', source => 'window.setInterval = (work) => { window.tick = work; };');
    $self->visit($console->origin);
    $self->wait_for('.sign-in');
    return $self;
}

# Does what that timer would.
sub tick {
    my ($self) = @_;
    return $self->evaluate('void tick()');
}

# Does something, and waits for the page that it leads to.
sub turn_page {
    my ($self, $action) = @_;
    $self->evaluate('all("h1").forEach(e => e.classList.add("left"))');
    $action->();
    return $self->wait_for('main:not([aria-busy]) h1:not(.left)');
}

sub follow {
    my ($self, $selector) = @_;
    return $self->turn_page(sub { $self->click($selector) });
}

sub enter {
    my ($self) = @_;
    return $self->turn_page(sub { $self->press('Enter') });
}

sub go {
    my ($self, $route) = @_;
    return $self->turn_page(
        sub { $self->evaluate('location.hash === args[0] ? dispatchEvent(new Event("reload")) : location.hash = args[0]', $route) });
}

sub find {
    my ($self, $text) = @_;
    $self->evaluate('document.activeElement.blur()');
    $self->press(q{/});
    $self->type($text);
    return $self->enter;
}

sub tab_to {
    my ($self, $selector) = @_;
    my $where = 'document.activeElement.matches(args[0]) ? "here"'
        . ' : all(args[0]).some(e => document.activeElement.compareDocumentPosition(e) & 4) ? "ahead" : "behind"';
    for (1 .. 60) {
        my $side = $self->evaluate($where, $selector);
        return if $side eq 'here';
        my @key = (key => 'Tab', windowsVirtualKeyCode => 9, modifiers => $side eq 'behind' ? $shift : 0);
        $self->command('Input.dispatchKeyEvent', type => $_, @key) for qw(keyDown keyUp);
    }
    croak "Tab does not reach $selector";
}

# In place of what the field has.
sub type_in {
    my ($self, $selector, $text) = @_;
    $self->tab_to($selector);
    $self->evaluate('document.activeElement.select()');
    return $self->type($text);
}

sub open_dialog {
    my ($self, $selector) = @_;
    $self->wait_until('!all("dialog").length');
    $self->tab_to($selector =~ /\W/ ? $selector : "[data-action=$selector]");
    $self->press('Enter');
    return $self->wait_for('dialog[open]');
}

sub confirm {
    my ($self, $note) = @_;
    $self->type_in('[name=note]', $note) if defined $note;
    $self->tab_to('dialog .buttons button:not([type])');
    return $self->press('Enter');
}

# Confirms, and waits for the page as it is afterwards.
sub decide {
    my ($self, $note) = @_;
    return $self->turn_page(sub { $self->confirm($note) });
}

sub sign_in {
    my ($self, $role) = @_;
    $self->wait_for('.sign-in');
    $self->type_in('[name=role]',     $role);
    $self->type_in('[name=password]', "$role-secret");
    return $self->enter;
}

# With plain spaces.
sub words {
    my ($self, $selector) = @_;
    return $self->text($selector) =~ s/\xC2\xA0/ /gr;
}

sub keep_picture {
    my ($self, $name) = @_;
    return $self->screenshot("$PostgreSQL::Test::Utils::log_path/$name.png");
}

1;
