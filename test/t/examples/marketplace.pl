# examples/marketplace, as a user runs it, and the guards of its returns.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Saga::Test::Page;
use Test::More;

# Before the last comparison, someone refunds a dollar in Stripe's dashboard.
my $meddling_worker = temp_file(<<'SCRIPT');
#!/bin/sh
[ "$1" != --reconcile ] ||
    curl -s -o /dev/null "${STRIPE_URL%/stripe}/plant/refund" -d '{"provider": "stripe", "saga_id": "cart-1", "amount": 100}'
exec saga-worker "$@"
SCRIPT
chmod 0700, $meddling_worker;

my $run     = start_program(['examples/marketplace/run']);
my $meddled = start_program(['examples/marketplace/run'], SAGA_WORKER => $meddling_worker);

is($run->finish, 0, 'the example succeeds') or diag $run->output;
my $output = $run->output =~ s/ *\| */|/gr =~ s/^ +| +$//gmr;

like($output, qr/^\Q$_->[0]\E$/m, $_->[1]) for (
    [ 'cart-1~>parcels.1|parcel|lights|8900|CANCELLED|insufficient_stock', 'one seller is out of stock' ],
    [ 'cart-1~>parcels.0~>label|by_usps|||CANCELLED|shipment_failed',      'the first carrier will not take the anvil' ],
    [ 'LAMP in stock|0|0',                                                 'no lamp is sold' ],
    [ 'MUG in stock|9|9',                                                  'one of the two mugs is back in stock' ],
    [ q{Reconciled: the ledger and Stripe's listing agree with the marketplace.}, 'it reconciles' ],
);
like($output, qr/\|refund\|unknown\|.*\|refund\|succeeded\|.*\|restock\|succeeded\|/s, 'the refund is found after its reply was lost');
is_deeply(
    [ sort $output =~ /^(\d+\|(?:stripe|easypost)\|.*)$/mg ],
    [   '0|easypost|buy|1290|UPS|cart-1~>parcels.0~>label-2', '0|easypost|buy|733|USPS|cart-1~>parcels.2~>label',
        '0|stripe|authorize|48800||cart-1',                   '0|stripe|capture|39900||cart-1',
        '14|stripe|refund|2400||cart-1',
    ],
    'the providers saw one authorization, two labels, a capture of what shipped, and one refund two weeks later'
);

is($meddled->finish, 1, 'a refund that no return explains fails it');
like($meddled->output, qr/these differ: cents refunded, open cases/, 'by the ledger, and by the listing');

my $node = start_node('main');
$node->safe_psql('postgres', slurp_file("examples/marketplace/$_.sql")) for qw(market sagas catalog cart);

sub refusal_of {
    my ($arguments) = @_;
    return ($node->psql('postgres', "SELECT request_return($arguments)"))[2];
}

like(refusal_of(q{1, 1, 'MUG', 1}), qr/has not shipped/, 'nothing is returned before it has shipped');
1 while $node->safe_psql('postgres', <<'SQL');
SELECT a.disposition FROM saga_claim('{payments,shipping}') c, saga_advance(c.saga_id, c.command, 'succeeded',
    '{"id": "X-1", "rate": "R-1", "amount": 750, "currency": "USD", "tracking_code": "T-1"}', c.attempt) a
SQL
like(refusal_of(q{1, 1, 'LAMP', 1}), qr/has not shipped/, 'nor what was out of stock');
like($node->safe_psql('postgres', Saga::Test::Page->new('examples/marketplace/README.md')->take('sql')),
    qr/^return-1\|applied\|.*^return-1\|applied\|/ms, q{the README returns a mug});
is(refusal_of(q{2, 1, 'MUG', 1}), q{}, 'the second can be returned too');
like(refusal_of(q{3, 1, 'MUG', 1}), qr/had only 2 of MUG/, 'but not a third');

done_testing;
