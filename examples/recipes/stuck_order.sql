-- An order to practise on. It was paid, the carrier refused it, and the provider then refused the refund.
SELECT saga_define('order', '{"steps": [
  {"name": "payment", "queue": "payments", "undo": "refund"},
  {"name": "shipping", "queue": "shipping", "pivot": true}]}');
SELECT saga_start('order', 'o-17', '{"amount": 4500}');
SELECT saga_advance(saga_id, command, 'succeeded', '{"id": "P-3"}', attempt) FROM saga_claim('{payments}');
SELECT saga_advance(saga_id, command, 'rejected', '{"error": "no such street"}', attempt) FROM saga_claim('{shipping}');
SELECT saga_advance(saga_id, command, 'rejected', '{"error": "balance too low"}', attempt) FROM saga_claim('{payments}');
