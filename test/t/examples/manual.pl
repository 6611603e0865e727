# Runs the SQL of the README, the tutorial and the guides, and the reference's example definition.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', extension => 0, conf => "shared_preload_libraries = 'pg_cron'\nmax_worker_processes = 0");

my ($readme_sql) = slurp_file('README.md') =~ /^```sql\n(.*?)^```/ms;
my $timeline = $node->safe_psql('postgres', $readme_sql);
like($timeline, qr/^authorize\|o-17-payment-/m,        q{the README's worker gets the payment});
like($timeline, qr/^4\|succeeded\|allocation\|\w+\z/m, 'and its order reaches shipping');

for my $name (qw(tutorial checkout changes families))
{
    my $page   = slurp_file("docs/$name.md");
    my $script = join q{}, "\\a\n\\t off\n\\pset footer off\n", $page =~ /^```sql\n(.*?)^```/msg;
    my $shown  = join "\n", $page =~ /^```text\n(.*?)^```/msg;
    $node->safe_psql('postgres', "CREATE DATABASE $name");
    is($node->safe_psql($name, $script) =~ s/ +$//mgr =~ s/\n*\z/\n/r, $shown, "$name.md prints what it shows");
}

my ($example) = slurp_file('docs/definitions.md') =~ /^```json\n(.*?)^```/ms;
is($node->safe_psql('postgres', "SELECT saga_define('example', ${\ literal($example)})"), 1, 'the example definition is valid');

done_testing();
