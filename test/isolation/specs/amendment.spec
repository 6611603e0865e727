# An amendment races a claim, a report, a cancel and the sweep. Nobody acts on an input that it has replaced.
# Each transaction takes its snapshot as it begins. Above READ COMMITTED a loser may get a
# serialization failure instead of an answer, and then changes nothing.

setup
{
  SELECT FROM saga_define('order', jsonb_build_object('deadline', '1 hour', 'steps', jsonb_build_array(
    json_object(ARRAY['name', 'inventory', 'hold', '$.input.items', 'ttl', '2 hours']),
    json_object(ARRAY['name', 'payment', 'queue', 'payments', 'action', 'charge', 'undo', 'refund', 'args', '$.input.card', 'timeout', '10 minutes']),
    json_object(ARRAY['name', 'allocation', 'confirm', 'inventory']),
    json_object(ARRAY['name', 'shipping', 'queue', 'shipping', 'action', 'ship', 'args', '$.input.to'])::jsonb || jsonb_build_object('pivot', true))));
  SELECT FROM saga_restock('A', 2), saga_start('order', 'o1', jsonb_build_object('card', 'first', 'to', 'Seoul',
    'items', jsonb_build_array(jsonb_build_object('sku', 'A', 'quantity', 1))));
}
teardown { DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session shop
step shop_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step shop_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step new_card { SELECT disposition, reason FROM saga_amend('o1', jsonb_build_object('card', 'second')); }
step new_parcel { SELECT disposition, reason FROM saga_amend('o1', jsonb_build_object('to', 'Busan',
  'items', jsonb_build_array(jsonb_build_object('sku', 'A', 'quantity', 2)))); }
step shop_commit { COMMIT; }

session worker
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step claim { SELECT command, action, attempt, payload FROM saga_claim(ARRAY['payments', 'shipping']); }
step report { SELECT disposition, state FROM saga_advance('o1', 'payment', 'succeeded', attempt => 1); }
step worker_commit { COMMIT; }

session buyer
step buyer_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step buyer_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step cancel { SELECT disposition, state FROM saga_cancel('o1'); }
step buyer_commit { COMMIT; }

session sweeper
setup { SET saga.time_shift = '61 minutes'; }
step sweeper_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step sweeper_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step sweep { SELECT saga_sweep(); }
step sweeper_commit { COMMIT; }

session observer
step lease { SELECT command, attempt FROM saga_claim(ARRAY['payments']); }
step next { SELECT command, action, attempt, payload FROM saga_claim(ARRAY['payments', 'shipping']); }
step outcome { SELECT state, reason, (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock FROM saga_instances; }

# The claim passes the command over, and the next one gets the new card.
permutation shop_rc worker_rc new_card claim shop_commit worker_commit next
permutation shop_rr worker_rr new_card claim shop_commit worker_commit next

# The worker has the old card, so the amendment is too late.
permutation worker_rc shop_rc claim new_card worker_commit shop_commit outcome
permutation worker_rr shop_rr claim new_card worker_commit shop_commit outcome

# The same, with the first committed since the second began.
permutation shop_rr worker_rr new_card shop_commit claim worker_commit next
permutation shop_rr worker_rr claim worker_commit new_card shop_commit outcome

# The report confirms the new lines, and ships to the new address.
permutation lease shop_rc worker_rc new_parcel report shop_commit worker_commit next outcome
permutation lease shop_rr worker_rr new_parcel report shop_commit worker_commit next outcome

# The amendment changes the confirmed lines, and the shipment that is on offer.
permutation lease worker_rc shop_rc report new_parcel worker_commit shop_commit next outcome
permutation lease worker_rr shop_rr report new_parcel worker_commit shop_commit next outcome

# The cancel gives back the new lines.
permutation shop_rc buyer_rc new_parcel cancel shop_commit buyer_commit outcome
permutation shop_rr buyer_rr new_parcel cancel shop_commit buyer_commit outcome

# The amendment is too late, and takes no stock.
permutation buyer_rc shop_rc cancel new_parcel buyer_commit shop_commit outcome
permutation buyer_rr shop_rr cancel new_parcel buyer_commit shop_commit outcome

# The sweep does not wait, and the next gives back the new lines.
permutation shop_rc sweeper_rc new_parcel sweep shop_commit sweeper_commit sweep outcome
permutation shop_rr sweeper_rr new_parcel sweep shop_commit sweeper_commit sweep outcome

# The deadline has turned the saga back.
permutation sweeper_rc shop_rc sweep new_parcel sweeper_commit shop_commit outcome
permutation sweeper_rr shop_rr sweep new_parcel sweeper_commit shop_commit outcome
