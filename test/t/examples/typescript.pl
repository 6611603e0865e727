# The example's own tests, against a server of ours.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', extension => 0);
chdir 'examples/typescript' or BAIL_OUT("cannot enter the example: $!");

my $compiler = start_program([qw(node node_modules/typescript/bin/tsc)]);
is($compiler->finish, 0, 'it compiles') or diag $compiler->output;

my $tests = start_program([qw(node --test-reporter=tap dist/checkout.test.js)], node_env($node), PGUSER => scalar getpwuid $>);
is($tests->finish, 0, 'its tests pass') or diag $tests->output;
is(scalar(() = $tests->output =~ /^# pass 10$/mg), 1, 'and all of them ran');

done_testing();
