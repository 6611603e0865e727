CREATE TABLE orders (id text PRIMARY KEY, amount bigint NOT NULL, currency text NOT NULL);

SELECT saga_define('checkout', '{
  "amount": "$.input.amount", "currency": "$.input.currency",
  "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "30 minutes"},
    {"name": "payment", "queue": "payments", "undo": "refund", "state": "PAID",
     "args": {"amount": "$.input.amount", "currency": "$.input.currency", "card": "$.input.card"},
     "on_reject": {"wait": "10 minutes", "times": 3},
     "expose": ["redirect_url", "code"]},
    {"name": "allocation", "confirm": "inventory"},
    {"name": "packing", "queue": "warehouse", "pivot": true, "args": {"items": "$.input.items"}}
  ]}');
