-- Orders that are paid through Stripe and Toss, whose webhooks are all lost. Only reconciliation learns of what is planted.

SELECT saga_define('stripe', quick($$[
  {"name": "intent", "queue": "stripe", "action": "create", "undo": null, "args": {"amount": 45000, "currency": "KRW"}},
  {"name": "payment", "queue": "stripe", "action": "authorize", "lookup": "find_payment", "undo": "refund", "undo_lookup": "find_refund",
   "args": {"payment_intent": "$.results.intent.id", "payment_method": "pm_card_visa", "amount": 45000, "currency": "KRW"}},
  {"name": "capture", "queue": "stripe", "lookup": "find_capture", "undo": "refund", "undo_lookup": "find_refund",
   "args": {"payment_intent": "$.results.intent.id", "amount": 45000, "currency": "KRW"}},
  {"name": "packing", "sleep": "3 seconds"}]$$));

-- A pending payment is a deposit. Without an account, its refund would spend over a minute on its attempts.
SELECT saga_define('toss', quick($$[
  {"name": "payment", "queue": "toss", "action": "confirm", "lookup": "find_payment", "undo": "cancel", "undo_lookup": "find_cancel",
   "args": {"payment_key": "$.input.payment_key", "amount": 45000, "currency": "KRW",
            "refund_account": {"bank": "20", "accountNumber": "1002123456789", "holderName": "Buyer"}}},
  {"name": "packing", "sleep": "3 seconds"}]$$));

-- What was done at the provider behind the saga's back: a 'refund', a 'partial refund' or a 'late charge'.
CREATE TABLE planted (saga_id text PRIMARY KEY, what text NOT NULL);
