# The demo's orders file, as people and spreadsheets save it.
use strict;
use warnings;
use utf8;

use Encode     qw(decode encode);
use IPC::Run   qw(run);
use Saga::Test qw(:all);
use Test::More;

my @rows = (
    [qw(order_id customer email street city state zip country currency payment_method coupon sku quantity)],
    [ 1, '박 하은', 'a@example.com', '336, "Hill"; 2', 'Daegu', q{}, '03925', qw(KR KRW pm_card_visa), q{}, 'TEA', 1 ],
    [ 2, 'Chloé P', 'b@example.com', '1 Main St', qw(Flushing NY 11354 US USD pm_card_visa TEN CUP 20) ],
);
my $clean = <<'CSV';
1,"박 하은",a@example.com,"336, ""Hill""; 2",Daegu,,03925,KR,KRW,pm_card_visa,,TEA,1
2,"Chloé P",b@example.com,"1 Main St",Flushing,NY,11354,US,USD,pm_card_visa,TEN,CUP,20
CSV

sub as_text {
    my ($separator, @table) = @_;
    return join q{}, map { join($separator, map { /[,";]/ ? q{"} . s/"/""/gr . q{"} : $_ } @{$_}) . "\n" } @table;
}

# What clean-orders prints, or else its complaint.
sub reading_of {
    my ($text, $encoding) = @_;
    my $file = temp_file(encode($encoding // 'UTF-8', $text));
    my $ok   = run([ 'demo/clean-orders', $file ], '>', \my $output, '2>', \my $errors);
    return decode('UTF-8', $ok ? $output . $errors : "refused: $errors");
}

my $plain = as_text(q{,}, @rows);
my %same  = (
    'a plain file'      => $plain,
    'CR line ends'      => $plain =~ tr/\n/\r/r,
    'CRLF and a BOM'    => "\N{U+FEFF}" . $plain =~ s/\n/\r\n/gr,
    'no last line end'  => $plain =~ s/\n\z//r,
    'semicolons'        => as_text(q{;}, @rows),
    'semicolons and CR' => as_text(q{;}, @rows) =~ tr/\n/\r/r,
    'tabs'              => as_text("\t", @rows),
    'a typed header'    => $plain =~ s/order_id,customer/ Order ID ,CUSTOMER/r,
    'another order'     => as_text(q{,}, map { [ reverse @{$_} ] } @rows),
    'extra columns'     => as_text(q{,}, map { [ 'note', @{$_}, 'note', q{} ] } @rows),
    'empty rows'        => $plain =~ s/\n/\n\n,,,\n \n/gr,
    'padding'           => $plain =~ s/,TEA,1/, TEA\N{U+A0},1.0/r,
    'lower-case codes'  => $plain =~ s/US,USD/us,usd/r,
);
is(reading_of($same{$_}), $clean, "$_ reads right") for sort keys %same;

for my $case (
    [ $plain =~ s/coupon/cupon/r,      qr/row 1 has no column "coupon"/ ],
    [ "Orders of May\n$plain",         qr/row 1 has no column "order_id"/ ],
    [ $plain =~ s/quantity/quantity,SKU/r, qr/"sku" more than once/ ],
    [ $plain =~ s/1 Main/1, Main/r,    qr/row 3 has 14 values, and the header has 13/ ],
    [ $plain =~ s/1 Main/"1 Main/r,    qr/row 3 is not CSV/ ],
    [ $plain =~ s/,20$/,1.000/r,       qr/row 3, column quantity: "1.000" is not a whole number/ ],
    [ $plain =~ s/,TEA,/,,/r,          qr/row 2, column sku is empty/ ],
    [ $plain =~ s/Daegu/Daegu\0/r,     qr/row 2, column city has a control character/ ],
    [ q{},                             qr/row 1 is not a header/ ],
    )
{
    like(reading_of($case->[0]), qr/\Arefused: .*$case->[1]/, 'a bad file is refused with the cause');
}
like(reading_of($plain, $_), qr/\Arefused: line \d is not UTF-8/, "so is $_") for qw(cp949 cp1252 UTF-16);

done_testing;
