# A shop that needs no worker, for tests of the extension under PostgreSQL's own hazards.
package Saga::Test::Hazards;

use strict;
use warnings;

use Exporter   qw(import);
use Saga::Test qw(start_node);

our @EXPORT_OK   = qw(open_shop start_shop run_script);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Defines the saga "order", and these functions:
#   basket(sku, ...)  an input with one unit of each
#   finish_all()      lets every command succeed, and returns how many sagas have each status
#   fingerprint()     changes with any row of the extension's tables
#   miscounted()      SKUs whose stock differs from what their holds say
sub open_shop {
    my ($node, $database) = @_;
    $node->safe_psql($database // 'postgres', <<~'SQL');
        CREATE TABLE coupon_use (saga_id text);
        CREATE FUNCTION use_coupon(command jsonb) RETURNS jsonb LANGUAGE sql
        AS $$ INSERT INTO public.coupon_use VALUES (command ->> 'saga_id') RETURNING '{}'::jsonb $$;

        SELECT saga_define('order', '{"publish": "orders", "steps": [
            {"name": "inventory", "hold": "$.input.items", "ttl": "1 hour", "state": "INVENTORY_HELD"},
            {"name": "payment", "queue": "payments", "undo": "refund", "timeout": "10 minutes",
             "args": {"items": "$.input.items"}, "state": "PAYMENT_AUTHORIZED"},
            {"name": "coupon", "function": "public.use_coupon", "undo": null, "when": "lax $.input.coupon == true"},
            {"name": "allocation", "confirm": "inventory"},
            {"name": "shipping", "queue": "shipping", "pivot": true, "timeout": "10 minutes"}]}');

        CREATE FUNCTION basket(VARIADIC skus text[]) RETURNS jsonb LANGUAGE sql
        RETURN (SELECT jsonb_build_object('items', jsonb_agg(jsonb_build_object('sku', sku, 'quantity', 1)))
                FROM unnest(skus) sku);

        CREATE FUNCTION finish_all() RETURNS text LANGUAGE plpgsql AS $$
        BEGIN
            LOOP
                PERFORM saga_advance(saga_id, command, 'succeeded', attempt => attempt)
                FROM saga_claim('{payments,shipping}', 1000);
                EXIT WHEN NOT found;
            END LOOP;
            RETURN (SELECT string_agg(sagas || ' ' || status, ', ' ORDER BY status)
                    FROM (SELECT status, count(*) AS sagas FROM saga_instances GROUP BY status) totals);
        END $$;

        CREATE FUNCTION fingerprint() RETURNS text LANGUAGE sql
        RETURN (SELECT md5(string_agg(query_to_xml(format('SELECT t::text FROM %s t ORDER BY 1', oid::regclass),
                                                   true, false, '')::text, '' ORDER BY relname))
                FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('saga', 'public'));

        CREATE FUNCTION miscounted() RETURNS SETOF text LANGUAGE sql AS $$
            SELECT sku FROM saga_stock s LEFT JOIN (
                SELECT sku, sum(quantity) FILTER (WHERE status = 'held') AS held,
                       sum(quantity) FILTER (WHERE status = 'confirmed') AS sold
                FROM saga_holds, jsonb_to_recordset(items) AS line (sku text, quantity bigint) GROUP BY sku
            ) lines USING (sku)
            WHERE available < 0 OR (reserved, confirmed) <> (coalesce(held, 0), coalesce(sold, 0))
        $$;
        SQL
    return;
}

# A new server with a shop in it. The options are those of start_node.
sub start_shop {
    my (%options) = @_;
    my $node = start_node('shop', %options);
    open_shop($node);
    return $node;
}

# Runs statements in one session, going on after errors. Returns its output, and its errors' SQLSTATEs.
sub run_script {
    my ($node, $script, $database) = @_;
    my (undef, $output, $errors) =
        $node->psql($database // 'postgres', $script, on_error_stop => 0, extra_params => [qw(-v VERBOSITY=sqlstate)]);
    return ($output, join ' ', $errors =~ /(?:ERROR|FATAL): +(\w{5})/g);
}

1;
