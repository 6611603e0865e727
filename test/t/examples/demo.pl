# The demo, as a user runs it.
use strict;
use warnings;

use HTTP::Tiny;
use JSON::PP;
use PostgreSQL::Test::Utils qw(slurp_file run_command);
use Saga::Test              qw(:all);
use Test::More;

# Whatever the demo starts inherits this variable, so what is left over can be found.
sub start_demo {
    my ($arguments, %env) = @_;
    return start_program([ 'demo/run', @{$arguments} ], DEMO_STARTED_BY => $$, %env);
}

sub leftovers {
    return grep { (eval { slurp_file("$_/environ") } // q{}) =~ /\bDEMO_STARTED_BY=$$\0/ } glob '/proc/[0-9]*';
}

# The count on the row of a table that begins with these cells.
sub count_of {
    my ($output, @cells) = @_;
    my $row = join ' +\| +', @cells;
    return $output =~ /^ $row +\| +(\d+)/m ? $1 : 0;
}

my ($header, @rows) = split /^/, slurp_file('demo/orders.csv');
my $few_orders = join q{}, $header, grep {/^100[1-5],/} @rows;

# This worker has a card charged behind the saga's back.
my $rogue_worker = temp_file(<<'SCRIPT');
#!/bin/sh
curl -s "${MAIL_URL%/mail}/payment" -H 'Idempotency-Key: "rogue-key"' -d '{"saga_id": "o-1002", "command": "payment",
    "action": "authorize", "mode": "execute", "undo": false, "effect_id": "rogue-effect", "idempotency_key": "rogue-key",
    "expires_at": "2999-01-01T00:00:00+00:00", "payload": {"amount": 1, "currency": "KRW"}}'
exec saga-worker "$@"
SCRIPT
chmod 0700, $rogue_worker;

my $whole      = start_demo([]);
my $overcharge = start_demo([ temp_file($few_orders) ], SAGA_WORKER => $rogue_worker);
my $last_order = join q{}, grep {/^1200,/} @rows;    # so that the staged orders have the ids, and the faults, of the whole demo
my $as_saved   = ("\xEF\xBB\xBF$few_orders$last_order,,,,,,,,,,,,\n\n" =~ s/\n/\r/gr) =~ s/,(KRW|USD|sku),/, $1 ,/gr;
my $kept       = start_demo([ '--keep', temp_file($as_saved) ]);

is($whole->finish, 0, 'the demo succeeds') or diag $whole->output;
my $output = $whole->output;
like($output, qr/^Reconciled: 207 orders, no difference\.$/m, 'it reconciles');
like($output, qr/^ +\d+ s +\d+ of 200 finished: /m,           'it shows progress');
like($output, qr/Timeline of o-1001: 박하은.*hold_expired.*payment\.undo +\| succeeded/s, 'and a timeline');
cmp_ok(count_of($output, 'COMPLETED', q{ }), '>', 150, 'most orders complete');
ok(count_of($output, 'CANCELLED', $_), "some end in $_")
    for qw(cancelled shipping_rejected insufficient_stock coupon_rejected payment_succeeded_but_hold_lost);
ok(count_of($output, 'payment', $_), "some payments had $_") for 'no clear answer', 'decided later';

like($output, qr/o-1201 is PAYMENT_REJECTED\n.*: 1 reserved\n  another card: applied\n  o-1201 is COMPLETED/,
    'a declined card keeps the stock, and a good one pays');
like($output, qr/^ o-1201 +\| +2450 \| +2450 \| Portland /m, 'once');
like($output, qr/o-1202 is PAYMENT_AUTHORIZED\n.*Denver: applied\n.*COMPLETED\n.*after shipping: too_late/,
    'an address changes after payment, but not after shipping');
like($output, qr/^ o-1202 +\| +750 \| +750 \| Denver +\|/m,            'and the one label has the new address');
like($output, qr/^ o-1203 +\| +6599 \| +1399 \| Portland +\| 5$/m,     'a removed line is neither captured nor shipped');
like($output, qr/^ pre-orders paid after their release +\| +1 \| +1 /m, 'a pre-order is not paid for early');
for my $order (1205 .. 1207) {
    like($output, qr/o-$order is NEEDS_REVIEW.*o-$order moves to version 3: applied.*o-$order is COMPLETED/s, "a migration mends o-$order");
    like($output, qr/^ o-$order +\| +999 \| +999 \| Portland +\| 24$/m, 'with one charge and one label');
}

is($overcharge->finish, 1, 'a second charge fails the demo');
like($overcharge->output, qr/card payments standing +\| o-1002 +\| +1 \| +2$/m, 'which names the order');

my $psql = $kept->wait_for_output(qr/Database: (psql .*)\n/);
is( (run_command([ split(q{ }, $psql), '-XAtc', 'SELECT id, customer, currency, total FROM orders WHERE id < 1004 ORDER BY 1' ]))[0],
    "1001|박하은|KRW|18000\n1002|김예준|KRW|43000\n1003|Chloé Patel|USD|11562",
    'the kept demo can be queried, and read a file with a BOM, CR line ends, spaces and empty rows'
);

my ($console, $password) = $kept->output =~ m{Console: +(http://127\.0\.0\.1:\d+)/\n.*password (\w+)};

sub call_console {
    my ($name, $token, %arguments) = @_;
    my %headers = (Origin => $console, 'Content-Type' => 'application/json', Authorization => "Bearer $token");
    my $client  = HTTP::Tiny->new(http_proxy => undef, https_proxy => undef, proxy => undef);
    return decode_json($client->post("$console/api/$name", { headers => \%headers, content => encode_json(\%arguments) })->{content});
}

my $token = call_console('sign-in', q{}, role => 'operator', password => $password)->{token};
my $cases = poll('three cases', sub { my $open = call_console('cases', $token)->{rows}; @{$open} >= 3 && $open });
is_deeply(
    [ sort map {"$_->{command} $_->{kind}"} @{$cases} ],
    [ 'capture step_failed', 'payment.undo undo_failed', 'shipping conflict' ],
    'its console takes the printed password, and has cases to settle'
);
$kept->stop;

for my $case (
    [ $few_orders =~ s/zip/postcode/r,           qr/row 1 has no column "zip"/ ],
    [ $few_orders =~ s/,1$/,one/mr,              qr/row 2, column quantity: "one"/ ],
    [ $few_orders =~ s/김예준/김예진/r,          qr/the rows of order 1002 differ/ ],
    [ $few_orders =~ s/TEA-JEJU-100/NO-SUCH/r,   qr/\(NO-SUCH\) is not present/ ],
    [ $header,                                   qr/the file has no orders/ ],
    )
{
    my ($contents, $complaint) = @{$case};
    my $demo = start_demo([ temp_file($contents) ]);
    is($demo->finish, 1, 'a bad file fails the demo');
    like($demo->output, $complaint, 'with the cause');
}

ok(poll('the last process to end', sub { !leftovers() }), 'nothing is left running');

done_testing;
