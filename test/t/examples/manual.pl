# Follows each page of the manual in a new database, and compares what it prints with what the page shows.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Page;
use Saga::Test::Sandbox;
use Test::More;

# Pages that need other servers than this one.
my %own_test = (
    'docs/install.md'    => 'test/t/operations/install_docs.pl',
    'docs/monitoring.md' => 'test/t/monitoring/analysts.pl',
    'docs/scaling.md'    => 'test/t/shards/shards.pl',
);

my $node    = start_node('main', extension => 0);
my $sandbox = Saga::Test::Sandbox->start;

# What a page takes for granted.
my %prelude = ('docs/recovery.md' => <<"SH");
export STRIPE_URL=${\ $sandbox->url}/stripe STRIPE_API_KEY=sk_test_1 STRIPE_WEBHOOK_SECRET=whsec_1
cp examples/providers/stripe.conf worker.conf
SH

for my $path ('README.md', glob 'docs/*.md') {
    if (my $test = $own_test{$path}) {
        like(slurp_file($test), qr/Page->new\('\Q$path\E'.*->all_ran/s, "$test runs $path");
        next;
    }
    my $database = lc $path =~ s/\W/_/gr;
    my $port     = free_port();
    $node->safe_psql('postgres', "CREATE DATABASE $database");
    $node->safe_psql($database, 'CREATE EXTENSION saga_ext') if slurp_file($path) !~ /^CREATE EXTENSION saga_ext/m;
    Saga::Test::Page->new($path, sub { shift =~ s/\b8400\b/$port/gr })
        ->follow($prelude{$path} // q{}, node_env($node, $database), no_proxy => q{*});
}

done_testing();
