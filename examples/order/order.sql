-- The order saga. The card is only authorized until the label is bought, so turning back costs the
-- buyer nothing. Creating an intent or a shipment has no effect, which "undo": null says.
-- A step that has run fixes what it read. So the payment reads "authorized", and "amount" can still go down.
SELECT saga_define('order', '{
  "deadline": "$.input.ship_by", "amount": "$.input.amount", "currency": "$.input.currency",
  "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "$.input.pay_by", "state": "INVENTORY_HELD"},

    {"name": "coupon", "when": "$.input.coupon != null", "args": {"code": "$.input.coupon"},
     "function": "public.redeem_coupon", "undo": "public.return_coupon"},

    {"name": "release", "when": "$.input.release_at != null", "sleep": "$.input.release_at"},

    {"name": "intent", "queue": "payments", "action": "create", "undo": null,
     "args": {"amount": "$.input.authorized", "currency": "$.input.currency"}},

    {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment",
     "undo": "refund", "undo_lookup": "find_refund", "state": "PAYMENT_AUTHORIZED",
     "on_reject": {"wait": "5 minutes", "times": 3}, "stale_after": "5 minutes",
     "args": {"payment_intent": "$.results.intent.id", "payment_method": "$.input.payment_method",
              "amount": "$.input.authorized", "currency": "$.input.currency"}},

    {"name": "allocation", "confirm": "inventory"},

    {"name": "packed", "wait": "1 day", "state": "PACKED"},

    {"name": "shipment", "queue": "shipping", "action": "create", "undo": null,
     "args": {"to_address": "$.input.address", "parcel": {"weight": "$.input.weight_oz"},
              "from_address": {"company": "Example Shop", "street1": "1 Warehouse Way", "city": "Torrance",
                               "state": "CA", "zip": "90501", "country": "US"},
              "options": {"invoice_number": "$.id"}}},

    {"name": "shipping", "queue": "shipping", "action": "buy", "lookup": "find_label",
     "pivot": true, "retry": {"attempts": 5}, "state": "SHIPPING_CREATED",
     "args": {"shipment": "$.results.shipment.id", "rate": "$.results.shipment.rate",
              "amount": "$.results.shipment.amount", "currency": "$.results.shipment.currency"}},

    {"name": "capture", "queue": "payments", "lookup": "find_capture", "state": "PAYMENT_CAPTURED",
     "args": {"payment_intent": "$.results.intent.id", "amount": "$.input.amount", "currency": "$.input.currency"}},

    {"name": "receipt", "queue": "mail", "action": "send", "optional": true,
     "args": {"to": "$.input.email", "order": "$.id", "tracking_code": "$.results.shipping.tracking_code"}}
  ]
}');

SELECT saga_attach('orders', 'order', id_column => 'id', state_column => 'status', id_prefix => 'o-');
