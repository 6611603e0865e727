# examples/order, as its README uses it.  The test answers for the providers; demo.pl uses the worker.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all sql);
use Test::More;

my $node = start_node('main');

sub place {
    my ($id, $coupon, $sku) = @_;
    return sql(qq{
        BEGIN;
        INSERT INTO orders (id, customer, email, address, currency, payment_method, coupon)
        VALUES ($id, 'Maya O''Brien', 'maya\@example.org', '{}', 'USD', 'pm_card_visa', ${\ literal($coupon)});
        INSERT INTO order_lines VALUES ($id, '$sku', 2);
        SELECT state, reason FROM submit_order($id);
        COMMIT});
}

# Answers every due command until there is none, rejecting the one named.  Returns their names.
sub answer_all_but {
    my ($rejected) = @_;
    my $result = '{"id": "X-1", "rate": "R-1", "amount": 750, "currency": "USD", "tracking_code": "T-1"}';
    my $answer = qq{
        SELECT c.command FROM saga_claim('{payments,shipping,mail}') c, saga_advance(c.saga_id, c.command,
            CASE c.command WHEN '$rejected' THEN 'rejected' ELSE 'succeeded' END, '$result', c.attempt)};
    my @commands;
    while (my $command = sql($answer)) { push @commands, $command }
    return "@commands";
}

sub uses_left {
    my ($code) = @_;
    return sql("SELECT uses_left FROM coupons WHERE code = '$code'");
}

sql(slurp_file("examples/order/$_.sql")) for qw(shop changes order catalog);

my ($from_readme) = slurp_file('examples/order/README.md') =~ /^```sql\n(.*?)^```/ms;
like(sql($from_readme), qr/^73800\|INVENTORY_HELD\z/m, "the README's order is priced and holds its stock");
is(uses_left('WELCOME10'), 999, 'its coupon is redeemed in the same transaction');
is(answer_all_but('none'), 'intent payment', 'it is paid, and waits to be packed');

my (undef, $changes) = slurp_file('examples/order/README.md') =~ /^```sql\n(.*?)^```/msg;
sql("UPDATE prices SET price = 2 * price WHERE currency = 'KRW'");
like(sql($changes), qr/^57600\|PACKED\z/m, "the README's changes apply, at the prices of the checkout");
is(sql("SELECT available FROM saga_stock WHERE sku = 'TEA-JEJU-100'"), 500, 'the removed line is back in stock');
like(($node->psql('postgres', "SELECT remove_line(17, 'MUG-CELADON')"))[2], qr/cancel it instead/, 'the last line stays');
is(answer_all_but('receipt'), 'shipment shipping capture receipt', 'the other commands come in order');
like(($node->psql('postgres', q{SELECT change_address(17, '{"city": "Late"}')}))[2], qr/cannot be changed/, 'then it is too late');
is(sql("SELECT address ->> 'city' FROM orders WHERE id = 17"), '부산', 'and the row keeps the address that it shipped to');
is(sql('SELECT status FROM orders WHERE id = 17'), 'COMPLETED', 'it completes, though its receipt failed');

is(place(18, 'CHUSEOK30', 'JAR-MOON-LTD'), 'INVENTORY_HELD|', 'two of the three jars are held');
is(place(19, 'CHUSEOK30', 'JAR-MOON-LTD'), 'CANCELLED|insufficient_stock', 'so the next buyer gets none');
is(uses_left('CHUSEOK30'), 11, 'and spends no coupon');
sql(q{SELECT saga_advance('o-18', 'packed', 'succeeded')});
is(answer_all_but('shipping'), 'intent payment shipment shipping payment.undo', 'a refused label voids the payment');
is(uses_left('CHUSEOK30'), 12, 'gives the coupon back');
is(sql("SELECT available FROM saga_stock WHERE sku = 'JAR-MOON-LTD'"), 3, 'and the jars');

sql("UPDATE coupons SET uses_left = 0 WHERE code = 'CHUSEOK30'");
is(place(20, 'CHUSEOK30', 'MUG-CELADON'), 'CANCELLED|coupon_rejected', 'a used-up coupon cancels before any payment');
is(place(21, undef, 'MUG-CELADON'), 'INVENTORY_HELD|', 'an order needs no coupon');
is(sql("SELECT string_agg(total || ' ' || status, ', ' ORDER BY id) FROM orders WHERE id > 19"),
    '3430 CANCELLED, 4900 INVENTORY_HELD', 'both rows say so');

my (undef, undef, $error) = $node->psql('postgres', "UPDATE orders SET status = 'COMPLETED' WHERE id = 21");
like($error, qr/ERROR: .*status/, 'the application cannot set the status itself');

done_testing;
