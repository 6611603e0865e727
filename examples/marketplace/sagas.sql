-- A cart runs a parcel for each seller, and a parcel tries one carrier after another. Children are defined first.
SELECT saga_define('by_' || lower(carrier), jsonb_set('{
  "steps": [
    {"name": "shipment", "queue": "shipping", "action": "create", "undo": null, "retry": {"attempts": 3},
     "args": {"to_address": "$.input.to", "from_address": "$.input.from", "parcel": {"weight": "$.input.weight_oz"},
              "options": {"invoice_number": "$.id"}}},

    {"name": "buy", "queue": "shipping", "lookup": "find_label", "pivot": true, "retry": {"attempts": 5},
     "args": {"shipment": "$.results.shipment.id", "rate": "$.results.shipment.rate",
              "amount": "$.results.shipment.amount", "currency": "$.results.shipment.currency"}}
  ]
}', '{steps,0,args,carrier}', to_jsonb(carrier)))
FROM unnest(ARRAY['USPS', 'UPS']) carrier;

SELECT saga_define('parcel', '{
  "labels": {"seller": "$.input.parcel.seller"}, "amount": "$.input.parcel.amount", "currency": "$.input.currency",
  "steps": [
    {"name": "inventory", "hold": "$.input.parcel.items"},

    {"name": "allocation", "confirm": "inventory"},

    {"name": "label", "saga": ["by_usps", "by_ups"], "pivot": true,
     "args": {"to": "$.input.to", "from": "$.input.parcel.from_address", "weight_oz": "$.input.parcel.weight_oz"}},

    {"name": "shipped", "function": "public.note_shipment",
     "args": {"cart": "$.input.cart", "items": "$.input.parcel.items",
              "tracking_code": "$.results.label.succeeded[0].results.buy.tracking_code"}}
  ]
}');

SELECT saga_define('cart', '{
  "deadline": "30 minutes", "amount": "$.input.total", "currency": "USD",
  "steps": [
    {"name": "intent", "queue": "payments", "action": "create", "undo": null,
     "args": {"amount": "$.input.total", "currency": "USD"}},

    {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment",
     "undo": "refund", "undo_lookup": "find_refund", "state": "PAYMENT_AUTHORIZED",
     "args": {"payment_intent": "$.results.intent.id", "payment_method": "$.input.payment_method",
              "amount": "$.input.total", "currency": "USD"}},

    {"name": "parcels", "saga": "parcel", "each": "$.input.parcels", "require": "any", "pivot": true, "state": "SHIPPED",
     "args": {"parcel": "$.item", "cart": "$.input.cart", "to": "$.input.address", "currency": "USD"}},

    {"name": "capture", "queue": "payments", "lookup": "find_capture",
     "args": {"payment_intent": "$.results.intent.id", "amount": "$.results.parcels.amount", "currency": "USD"}},

    {"name": "paid", "function": "public.note_payment",
     "args": {"cart": "$.input.cart", "payment_intent": "$.results.intent.id"}}
  ]
}');

-- Once the item is back the buyer is owed the money, so a refund that fails opens a case.
SELECT saga_define('return', '{
  "deadline": "31 days", "amount": "$.input.amount", "currency": "USD", "labels": {"order": "$.input.order"},
  "steps": [
    {"name": "received", "wait": "30 days", "pivot": true, "state": "RECEIVED"},

    {"name": "refund", "queue": "payments", "action": "refund_part", "lookup": "find_refund_part",
     "args": {"payment_intent": "$.input.payment_intent", "amount": "$.input.amount", "currency": "USD"}},

    {"name": "restock", "function": "public.restock", "args": {"sku": "$.input.sku", "quantity": "$.input.quantity"}}
  ]
}');

SELECT saga_attach('carts', 'cart', id_column => 'id', state_column => 'status', id_prefix => 'cart-');
SELECT saga_attach('returns', 'return', id_column => 'id', state_column => 'status', id_prefix => 'return-');
