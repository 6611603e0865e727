# A page of the manual, as a list of fenced blocks that a test must run.
#
# `follow` runs them in order, as a reader would.  A test that needs several servers calls `take` for each block instead.
# Either way `all_ran` fails if a block was left over.
package Saga::Test::Page;

use strict;
use warnings;

use Carp qw(croak);
use Cwd  qw(getcwd);
use JSON::PP;
use List::Util qw(all);
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $marker = '@@ block';

# $edit adapts each block to the test, as by replacing a host name.
sub new {
    my ($class, $path, $edit) = @_;
    my $text = slurp_file($path);
    my @blocks;
    while ($text =~ /\G(.*?)^ *```(\w*)\n(.*?)^ *```$/msg) {
        my ($before, $kind, $code, $line) = ($1, $2, $3, substr($text, 0, $-[3]) =~ tr/\n//);
        if ($kind eq 'text' && @blocks && $before !~ /\S/) {
            $blocks[-1]{shown} = $code;
        }
        elsif ($kind ne 'timeline' && $kind ne 'mermaid') {
            my ($file) = $before =~ /\bas `([\w.]+)`:\s*\z/;
            push @blocks, { kind => $kind, code => $edit ? $edit->($code) : $code, name => "$path:$line", file => $file };
        }
    }
    return bless { path => $path, blocks => \@blocks }, $class;
}

sub blocks_left {
    my ($self) = @_;
    return grep { !$_->{ran} } @{ $self->{blocks} };
}

# The code of the next block of this kind that matches, for the caller to run.
sub take {
    my ($self, $kind, $pattern) = @_;
    my ($block) = grep { $_->{kind} eq $kind && $_->{code} =~ ($pattern // qr/^/) } $self->blocks_left;
    croak "$self->{path} has no such $kind block" if !$block;
    $block->{ran} = 1;
    return $block->{code};
}

sub all_ran {
    my ($self) = @_;
    my @unchecked = grep { !$_->{ran} || defined $_->{shown} && !$_->{compared} } @{ $self->{blocks} };
    return is(join(', ', map { $_->{name} } @unchecked), q{}, "every block of $self->{path} is run, and its output compared");
}

# Commands that build or install cannot run inside a test.  CI runs their targets, and here they only have to exist.
sub check_builds {
    my ($self) = @_;
    for my $block (grep { $_->{kind} eq 'sh' } $self->blocks_left) {
        my @lines = split /\n/, $block->{code} =~ s/\\\n//gr =~ s/ *#.*//gr;
        next if !all {/^(?:sudo|make)\b/} @lines;
        my @targets = grep { !/=/ } map {split} map {/(?:^|sudo )make((?: [\w=-]+)*)/g} @lines;
        my ($rules) = run_command([qw(make --print-data-base --question Makefile)]);
        is(join(q{ }, grep { $rules !~ /^\Q$_\E:/m } @targets), q{}, "$block->{name} names targets of make");
        $block->{ran} = 1;
    }
    return;
}

# A definition, or one step of one.
sub psql_for_json {
    my ($block) = @_;
    my $json = decode_json($block->{code});
    return sprintf "SELECT saga_define('%s', %s);\n", $block->{name} =~ s/\W/_/gr, literal($json->{steps} ? $json : { steps => [$json] });
}

sub shell_for_ini {
    my ($block) = @_;
    my $secrets = join q{ }, map {"$_=example"} $block->{code} =~ /\benv:(\w+)/g;
    return "$secrets saga-worker --check ${\ temp_file($block->{code})}\n";
}

# One shell script for the page, so that a program started in the background lasts.  Neighbouring SQL shares a session.
sub script_for {
    my (@blocks) = @_;
    my $script = qq{set -e\ntrap 'for job in \$(jobs -p); do kill \$job; done; wait' EXIT\n};
    my $psql   = q{};
    my $end_session = sub {
        $script .= "psql -Xq -v ON_ERROR_STOP=1 -P footer=off -f ${\ temp_file($psql)}\n" if $psql;
        $psql = q{};
    };
    for my $block (@blocks) {
        my ($kind, $code) = @{$block}{qw(kind code)};
        if ($kind eq 'sql' || $kind eq 'json') {
            $psql .= "\\echo $marker $block->{name}\n" . ($kind eq 'sql' ? $code : psql_for_json($block));
            next;
        }
        next if $kind ne 'sh' && $kind ne 'ini' && !$block->{file};
        $end_session->();
        $script .= "echo $marker $block->{name}\n";
        $script .= "cp ${\ temp_file($code)} $block->{file}\n" if $block->{file};
        $script .= $kind eq 'sh' ? $code : $kind eq 'ini' ? shell_for_ini($block) : q{};
    }
    $end_session->();
    return $script;
}

# With MANUAL_PRINTS=FILE, what differs is also written there, to be read and copied into the page.
sub compare {
    my ($block, $printed) = @_;
    $block->{compared} = 1;
    $printed = $printed =~ s/ +$//mgr =~ s/\n*\z/\n/r;
    return if is($printed, $block->{shown}, "$block->{name} prints what the page shows");
    append_to_file($ENV{MANUAL_PRINTS}, "$marker $block->{name}\n$printed") if $ENV{MANUAL_PRINTS};
    return;
}

# Runs the blocks that are left, in a directory that looks like the clone.  $prelude is shell code to run first.
sub follow {
    my ($self, $prelude, %env) = @_;
    $self->check_builds;
    my $directory = PostgreSQL::Test::Utils::tempdir();
    symlink getcwd() . "/$_", "$directory/$_" or croak "could not link $_: $!" for qw(build examples monitoring);

    my $errors = temp_file(q{});
    my $script = temp_file("cd $directory\nexec 2>$errors\n$prelude\n" . script_for($self->blocks_left));
    my $shell  = start_program([ 'bash', $script ], %env);
    is($shell->finish, 0, "$self->{path} runs to its end") or diag slurp_file($errors);

    my (undef, %printed) = split /^$marker (\S+)\n/m, $shell->output, -1;
    for my $block (grep { exists $printed{ $_->{name} } } $self->blocks_left) {
        $block->{ran} = 1;
        compare($block, $printed{ $block->{name} }) if defined $block->{shown};
    }
    return $self->all_ran;
}

1;
