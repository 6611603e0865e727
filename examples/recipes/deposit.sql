-- The buyer gets an account number and pays later, so the bank's worker answers "pending". The deadline and the hold
-- outlast pending_for. After three days the undo closes the account, and it is sent again if money slips in after that.
SELECT saga_define('deposit_order', '{
  "deadline": "4 days",
  "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "4 days"},
    {"name": "deposit", "queue": "bank", "action": "open_account", "lookup": "find_deposit",
     "undo": "close_or_refund", "args": {"amount": "$.input.amount"},
     "pending_for": "3 days", "state": "PAID"},
    {"name": "allocation", "confirm": "inventory"},
    {"name": "shipping", "queue": "shipping", "pivot": true}
  ]}');

-- What the bank's webhook calls, once it has checked the signature and the amount.
CREATE FUNCTION deposit_arrived(order_id text, notice jsonb) RETURNS text
RETURN (saga_advance(order_id, 'deposit', 'succeeded', notice, event_id => notice ->> 'id')).disposition;
