-- Carts with a parcel for each seller and two carriers for each parcel. They share the orders' stock.

SELECT saga_define(carrier, quick(jsonb_build_array(jsonb_build_object(
    'name', carrier, 'queue', 'shipping', 'lookup', 'find_shipment', 'pivot', true))))
FROM unnest('{first_carrier,second_carrier}'::text[]) carrier;

SELECT saga_define('parcel', '{"amount": "$.input.amount"}' || quick($$[
  {"name": "inventory", "hold": "$.input.items", "ttl": "8 seconds"},
  {"name": "allocation", "confirm": "inventory"},
  {"name": "label", "saga": ["first_carrier", "second_carrier"], "pivot": true,
   "args": {"seller": "$.input.seller", "items": "$.input.items", "address": "$.input.address"}}]$$));

SELECT saga_define('cart', quick($$[
  {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment", "undo": "void",
   "undo_lookup": "find_void", "args": {"amount": "$.input.authorized", "currency": "KRW"}, "state": "PAYMENT_AUTHORIZED"},
  {"name": "parcels", "saga": "parcel", "each": "$.input.sellers", "require": "any", "pivot": true,
   "args": {"seller": "$.item.seller", "items": "$.item.items", "amount": "$.item.amount", "address": "$.input.address"}},
  {"name": "capture", "queue": "payments", "lookup": "find_capture",
   "args": {"amount": "$.results.parcels.amount", "currency": "KRW"}}]$$));

CREATE TABLE carts (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    authorized int NOT NULL DEFAULT 7000,
    sellers    jsonb NOT NULL,
    address    text NOT NULL DEFAULT 'home',
    status     text
);
CREATE INDEX ON carts (status);
SELECT saga_attach('carts', 'cart', 'id', 'status', id_prefix => 'c-', start_on_insert => true);

-- Each set of parcels has a sum of its own.
CREATE FUNCTION sellers(first_sku bigint, discount int = 0) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_object('seller', seller, 'amount', (1000 << seller) - discount,
                                        'items', jsonb_build_array(line(first_sku + 3 * seller, 1))) ORDER BY seller)
    FROM generate_series(0, 2) seller
$$;

CREATE FUNCTION cart_in(state text) RETURNS SETOF bigint LANGUAGE sql AS $$
    SELECT id FROM (SELECT id FROM carts WHERE status = state LIMIT 50) few ORDER BY random() LIMIT 1
$$;

CREATE FUNCTION amend_cart(cart_id bigint, patch jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF applies('cart', saga_amend('c-' || cart_id, patch)) THEN
        UPDATE carts SET (sellers, address) = (SELECT sellers, address FROM jsonb_populate_record(carts, patch))
        WHERE id = cart_id;
    END IF;
END $$;
