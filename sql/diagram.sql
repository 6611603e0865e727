\pset format unaligned
\pset tuples_only on

SELECT saga_define('drawn', '{"steps": [
  {"name": "inventory", "hold": "$.input.items", "state": "INVENTORY_HELD"},
  {"name": "bookings", "parallel": [
    {"name": "flight", "queue": "flights", "action": "reserve", "undo": "cancel"},
    {"name": "hotel", "queue": "hotels", "action": "reserve", "undo": "cancel", "when": "$.input.nights > 0"}]},
  {"name": "quote", "queue": "payments", "undo": null},
  {"name": "payment", "queue": "payments", "action": "authorize", "undo": "refund"},
  {"name": "allocation", "confirm": "inventory"},
  {"name": "ticket", "queue": "flights", "action": "issue", "pivot": true},
  {"name": "receipt", "queue": "mail", "action": "send"}]}');
SELECT saga_diagram('drawn');

-- Names stay text, even Mermaid's own words and marks.
SELECT saga_define('drawn', '{"steps": [
  {"name": "end", "queue": "결제", "action": "\"] --> <script>", "undo": "%%{init}%% #35;`"}]}');
SELECT saga_diagram('drawn');
SELECT saga_diagram('drawn', 1) LIKE '%ticket (pivot)%';

-- An undo that is sent even for a step that was never reached. A key of that name in args is only data.
SELECT saga_define('browser', '{"steps": [
  {"name": "payment", "queue": "payments", "undo": "refund", "undo_always": true},
  {"parallel": [{"name": "seat", "queue": "q", "undo": "free", "undo_always": true},
                {"name": "meal", "queue": "q", "undo": "free", "args": {"name": "meal", "undo_always": true}}]}]}');
SELECT saga_diagram('browser');

-- Second tries, steps that may fail, times from the input, and children.
SELECT saga_define('room', '{"steps": [{"name": "book", "queue": "hotels", "undo": "cancel"}]}');
SELECT saga_define('trip', '{"deadline": "$.input.book_by", "steps": [
  {"name": "seats", "hold": "$.input.items", "ttl": "$.input.hold_for"},
  {"name": "payment", "queue": "payments", "undo": "refund", "on_reject": {"wait": "10 minutes"}},
  {"name": "coupon", "queue": "coupons", "undo": "restore", "optional": true},
  {"name": "upgrade", "wait": "1 minute", "on_timeout": "continue"},
  {"name": "rooms", "saga": "room", "each": "$.input.rooms[*].\"a]\"", "require": "any"},
  {"name": "sold", "confirm": "seats"},
  {"name": "ticket", "saga": ["browser", "room"], "pivot": true},
  {"name": "departure", "sleep": "$.input.leaves_at"},
  {"name": "review", "saga": "room"}]}');
SELECT saga_diagram('trip');

SELECT saga_diagram('drawn', 3);
SELECT saga_diagram('undrawn');
SELECT saga_diagram(NULL);
