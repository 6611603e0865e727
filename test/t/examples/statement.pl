# Runs the recipe of docs/recovery.md on the statement as spreadsheets save it.
use strict;
use warnings;

use Encode qw(decode encode);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Saga::Test::Page;
use Test::More;

my $node = start_node('main');
local %ENV = (%ENV, node_env($node));
$node->safe_psql('postgres', <<'SQL');
    SELECT saga_define('order', '{"steps": [{"name": "risk", "queue": "risk", "undo": null},
                                            {"name": "payment", "queue": "payments", "undo": "refund"}]}');
    SELECT saga_advance((saga_start('order', 'o-' || n)).saga_id, 'risk', 'succeeded') FROM generate_series(15, 18) n;
    SELECT saga_advance('o-' || n, 'payment', CASE n WHEN 18 THEN 'rejected' ELSE 'succeeded' END) FROM generate_series(15, 18) n;
SQL
my %effect_of = split /[|\n]/, $node->safe_psql('postgres', q{SELECT saga_id, effect_id FROM saga_steps WHERE step = 'payment'});
my $now       = $node->safe_psql('postgres', q{SELECT to_json(now()) #>> '{}'});

sub of_this_run {
    my ($text) = @_;
    return $text =~ s{((o-\d+)-payment-[0-9a-f]{18})}{$effect_of{$2} // $1}ger =~ s/2026-03-02T00:00Z/$now/gr;
}

my $statement = decode('UTF-8', of_this_run(slurp_file('examples/recipes/statement.csv')));
my $command   = of_this_run(Saga::Test::Page->new('docs/recovery.md')->take(sh => qr/load-statement/));

sub load {
    my ($text, $encoding) = @_;
    my $file = temp_file(encode($encoding // 'UTF-8', $text));
    my $line = $command =~ s{examples/recipes/statement\.csv}{$file}r;
    $line =~ s/--queue/--encoding $encoding --queue/ if $encoding && $encoding ne 'latin1';
    IPC::Run::run([ 'sh', '-c', $line ], '>', \my $output, '2>', \my $errors);
    return $? == 0 ? "$output$errors" : "refused: $errors";
}

my %refusals = (
    'line 3: add the status "Disputed" to --stands or to --gone'          => $statement =~ s/Refunded/Disputed/r,
    'line 6: a spreadsheet has rounded the reference "1.00486E+15"'       => $statement =~ s/100486/1.00486E+15/r,
    'line 2: "O-15-PAYMENT'                                               => $statement =~ s/(o-15[\w-]+)/\U$1/r,
    'line 3 has more values than the header'                              => $statement =~ s/"(Kim, Minjun)"/$1/r,
    'line 3 has an effect id in another column'                           => $statement =~ s/"Kim, Minjun",//r,
    'lines 2 and 7 disagree on whether "100482" stands'                   => "${statement}100482,,,$effect_of{'o-15'},,,Refunded\n",
    'no line has the columns "Merchant reference"'                        => $statement =~ s/Status/State/r,
    'no row has an effect id in the column "Merchant reference"'          => $statement =~ s/-payment-\w+//gr,
);
like(load($refusals{$_}), qr/\Arefused: \Q$_/, $_) for sort keys %refusals;
like(load($statement, 'latin1'), qr/\Arefused: line 2 is not UTF-8/, 'an encoding is not guessed');
is($node->safe_psql('postgres', 'SELECT count(*) FROM saga_cases'), 0, 'nothing of a refused file is loaded');

is(load($statement), "taken_back,$effect_of{'o-16'},o-16\nEffects compared: 4. Rows with no effect id: 1.\n",
    'the recipe prints what differs');
is($node->safe_psql('postgres', 'SELECT saga_id, kind FROM saga_cases'), 'o-16|conflict', 'and the refunded order has a case');

# An orphan shows what was read. The step of o-16 has now changed.
my $lost = "${statement}it's \\ 7,,\"two\nlines\",o-20-payment-01c3a81f60d7b2e945,1,EUR,Paid\n";
my %forms = (
    'as it is'                     => [$lost],
    'from Excel'                   => [ "\x{FEFF}sep=;\n" . $lost =~ tr/,/;/r =~ s/\n/\r\n/gr ],
    'with a title and a total'     => ["Statement of 1 March\n\"Shop, Inc.\",,\n\n$lost,,,,,,\nTotal,,,,1395.59\n"],
    'typed by hand'                => [ $lost =~ s/Transaction ID/transaction_id /r =~ s/,Paid/, PAID /gr ],
    'with numbers kept as text'    => [ $lost =~ s/^(100482)/'$1/mr =~ s/^(100484)/$1.0/mr ],
    'as Unicode text with tabs'    => [ $lost =~ tr/,/\t/r, 'UTF-16' ],
    'in a code page, with old ends' => [ $lost =~ tr/\n/\r/r, 'cp1252' ],
);
for my $form (sort keys %forms) {
    like(load(@{ $forms{$form} }), qr/\Aundecided,o-16\S+\norphan,o-20\S+\nEffects compared: 5\./, $form);
}
is($node->safe_psql('postgres', 'SELECT reference FROM saga_orphans'), q{it's \\ 7}, 'text stays text');

done_testing();
