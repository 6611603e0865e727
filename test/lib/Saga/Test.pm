# What multi-process tests share.  Servers are PostgreSQL::Test::Cluster objects.
package Saga::Test;

use strict;
use warnings;

use Carp     qw(croak);
use Exporter qw(import);
use JSON::PP;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Saga::Test::Process;
use Test::More;
use Time::HiRes qw(sleep time);

our %EXPORT_TAGS = (
    all => [
        qw(start_node node_env crash_node query_json literal
            start_program start_worker free_port temp_file poll eventually_is)
    ]
);
our @EXPORT_OK = (@{ $EXPORT_TAGS{all} }, 'sql');

my $patience_seconds = $ENV{PG_TEST_TIMEOUT_DEFAULT} // 90;
my $first_node;

# Starts a server with saga_ext created in the database postgres.  Options:
#   cron => 1       preloads pg_cron and creates it there too
#   extension => 0  creates no extension
#   conf => TEXT    more lines for postgresql.conf
# Any other option goes to PostgreSQL::Test::Cluster::init.
sub start_node {
    my ($name, %options) = @_;
    my ($cron, $extension, $conf) = delete @options{qw(cron extension conf)};

    my $node = PostgreSQL::Test::Cluster->new($name);
    $node->init(extra => [qw(--encoding=UTF8 --locale=C)], %options);
    $node->append_conf('postgresql.conf', "log_statement = none\ntimezone = 'UTC'");
    if ($cron) {
        $node->append_conf('postgresql.conf', "shared_preload_libraries = 'pg_cron'");
        $node->append_conf('postgresql.conf', "cron.host = '${\ $node->host}'");
    }
    $node->append_conf('postgresql.conf', $conf) if $conf;
    $node->start;
    $first_node //= $node;

    if ($extension // 1) {
        $node->safe_psql('postgres', 'CREATE EXTENSION pg_cron') if $cron;
        $node->safe_psql('postgres', 'CREATE EXTENSION saga_ext');
    }
    return $node;
}

# What psql -At prints on the test's first server.  Tests that need another kind have their own, so :all lacks it.
sub sql {
    my ($statements, $database) = @_;
    return $first_node->safe_psql($database // 'postgres', $statements);
}

# The PG* variables that lead a program to a node, as a list of pairs.
sub node_env {
    my ($node, $database) = @_;
    return (PGHOST => $node->host, PGPORT => $node->port, PGDATABASE => $database // 'postgres');
}

# Ends a server without a checkpoint, and starts it again through crash recovery.
sub crash_node {
    my ($node) = @_;
    $node->stop('immediate');
    $node->start;
    return;
}

# The rows of a query, as a reference to a list of hashes.  Text stays in bytes.
sub query_json {
    my ($node, $query, $database) = @_;
    my $rows = $node->safe_psql($database // 'postgres',
        "WITH result AS ($query) SELECT coalesce(json_agg(result.*), '[]') FROM result");
    return JSON::PP->new->decode($rows);
}

# An SQL literal for a string of bytes, or for a reference as JSON.
sub literal {
    my ($value) = @_;
    return 'NULL' if !defined $value;
    $value = JSON::PP->new->latin1->canonical->encode($value) if ref $value;
    return q{'} . ($value =~ s/'/''/gr) . q{'};
}

# Starts a program from build/ or the PATH: see Saga::Test::Process.
sub start_program {
    my ($command, %env) = @_;
    return Saga::Test::Process->start($command, %env);
}

# Starts saga-worker against a node, with the given text as its configuration.
sub start_worker {
    my ($node, $configuration, %env) = @_;
    return start_program([ 'saga-worker', temp_file($configuration) ], node_env($node), %env);
}

sub free_port {
    return PostgreSQL::Test::Cluster::get_free_port();
}

# Writes the bytes to a new file, and returns its path.
sub temp_file {
    my ($contents) = @_;
    my $path = PostgreSQL::Test::Utils::tempdir() . '/file';
    append_to_file($path, $contents);
    return $path;
}

sub first_true_result {
    my ($check) = @_;
    my $deadline = time + $patience_seconds;
    my $pause    = 0.02;
    while (time < $deadline) {
        my $result = $check->();
        return $result if $result;
        sleep $pause;
        $pause *= 1.1 if $pause < 0.3;
    }
    return;
}

# Calls $check until it returns something true, and returns that, or dies.
sub poll {
    my ($awaited, $check) = @_;
    return first_true_result($check) || croak "timed out waiting for $awaited";
}

# Asserts that a query comes to print $expected, as psql -At would.
sub eventually_is {
    my ($node, $query, $expected, $name, $database) = @_;
    my $got;
    first_true_result(sub { ($got = $node->safe_psql($database // 'postgres', $query)) eq $expected });
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is($got, $expected, $name);
}

1;
