# A migration races a claim, a report, a cancel and the sweep. Version 2 has other actions, and version 3
# differs from the first only in its shipping.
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
  SELECT FROM saga_define('order', jsonb_build_object('deadline', '1 hour', 'steps', jsonb_build_array(
    json_object(ARRAY['name', 'inventory', 'hold', '$.input.items', 'ttl', '2 hours']),
    json_object(ARRAY['name', 'payment', 'queue', 'payments', 'action', 'authorize', 'undo', 'refund', 'args', '$.input.card', 'timeout', '10 minutes']),
    json_object(ARRAY['name', 'allocation', 'confirm', 'inventory']),
    json_object(ARRAY['name', 'shipping', 'queue', 'shipping', 'action', 'post', 'args', '$.input.to'])::jsonb || jsonb_build_object('pivot', true))));
  SELECT FROM saga_define('order', jsonb_build_object('deadline', '1 hour', 'steps', jsonb_build_array(
    json_object(ARRAY['name', 'inventory', 'hold', '$.input.items', 'ttl', '2 hours']),
    json_object(ARRAY['name', 'payment', 'queue', 'payments', 'action', 'charge', 'undo', 'refund', 'args', '$.input.card', 'timeout', '10 minutes']),
    json_object(ARRAY['name', 'allocation', 'confirm', 'inventory']),
    json_object(ARRAY['name', 'shipping', 'queue', 'shipping', 'action', 'post', 'args', '$.input.to'])::jsonb || jsonb_build_object('pivot', true))));
}
teardown { DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session operator
step operator_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step operator_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step to_2 { SELECT disposition, reason FROM saga_migrate('o1', 2, 'mended'); }
step to_3 { SELECT disposition, reason FROM saga_migrate('o1', 3, 'mended'); }
step operator_commit { COMMIT; }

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
step outcome { SELECT state, reason, definition_version, (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock FROM saga_instances; }

# The claim passes the command over, and the next one gets the new action.
permutation operator_rc worker_rc to_2 claim operator_commit worker_commit next
permutation operator_rr worker_rr to_2 claim operator_commit worker_commit next

# The worker has the old action, so the migration is refused.
permutation worker_rc operator_rc claim to_2 worker_commit operator_commit outcome
permutation worker_rr operator_rr claim to_2 worker_commit operator_commit outcome

# A migration that leaves the step alone keeps its lease.
permutation worker_rc operator_rc claim to_3 worker_commit operator_commit report next
permutation worker_rr operator_rr claim to_3 worker_commit operator_commit report next

# The first has committed since the second began.
permutation operator_rr worker_rr to_2 operator_commit claim worker_commit next
permutation operator_rr worker_rr claim worker_commit to_2 operator_commit outcome

# The report goes on under the new version.
permutation lease operator_rc worker_rc to_3 report operator_commit worker_commit next outcome
permutation lease operator_rr worker_rr to_3 report operator_commit worker_commit next outcome

# The shipment that is on offer gets the new action.
permutation lease worker_rc operator_rc report to_3 worker_commit operator_commit next outcome
permutation lease worker_rr operator_rr report to_3 worker_commit operator_commit next outcome

# The cancel turns it back under the new version.
permutation operator_rc buyer_rc to_2 cancel operator_commit buyer_commit outcome
permutation operator_rr buyer_rr to_2 cancel operator_commit buyer_commit outcome

# A finished saga stays where it is.
permutation buyer_rc operator_rc cancel to_2 buyer_commit operator_commit outcome
permutation buyer_rr operator_rr cancel to_2 buyer_commit operator_commit outcome

# The sweep does not wait, and the next still finds the deadline.
permutation operator_rc sweeper_rc to_2 sweep operator_commit sweeper_commit sweep outcome
permutation operator_rr sweeper_rr to_2 sweep operator_commit sweeper_commit sweep outcome

# The deadline has ended the saga.
permutation sweeper_rc operator_rc sweep to_2 sweeper_commit operator_commit outcome
permutation sweeper_rr operator_rr sweep to_2 sweeper_commit operator_commit outcome
