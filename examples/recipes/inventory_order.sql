-- An order over inventory_service.sql. The confirm is the pivot: if the hold has expired, the payment is refunded.
SELECT saga_define('remote_stock_order', '{
  "deadline": "10 minutes",
  "steps": [
    {"name": "reserve", "queue": "inventory", "undo": "release", "args": "$.input.items"},
    {"name": "payment", "queue": "payments", "lookup": "find_payment", "undo": "refund"},
    {"name": "confirm", "queue": "inventory", "pivot": true, "args": "$.results.reserve"}
  ]}');
