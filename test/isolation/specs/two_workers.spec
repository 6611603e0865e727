# Two workers want one command, or report one outcome. One of them gets it.
# Each transaction takes its snapshot as it begins. Above READ COMMITTED a loser may get a
# serialization failure instead of an answer, and then changes nothing.

setup
{
  SELECT saga_restock('A', 1), saga_define('order', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'inventory', 'hold', '$.input.items', 'ttl', '1 hour']),
    json_object(ARRAY['name', 'payment', 'queue', 'payments', 'undo', 'refund', 'lookup', 'find', 'timeout', '10 minutes']),
    json_object(ARRAY['name', 'allocation', 'confirm', 'inventory']),
    json_object(ARRAY['name', 'shipping', 'queue', 'shipping', 'timeout', '10 minutes'])::jsonb || jsonb_build_object('pivot', true))));
  CREATE FUNCTION buy(id text) RETURNS saga_result LANGUAGE sql RETURN saga_start('order', id,
    jsonb_build_object('items', jsonb_build_array(jsonb_build_object('sku', 'A', 'quantity', 1))));
  SELECT state FROM buy('o1');
}
teardown { DROP FUNCTION buy; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step a_claims { SELECT command, attempt FROM saga_claim(ARRAY['payments']); }
step a_reports { SELECT disposition, state FROM saga_advance('o1', 'payment', 'succeeded', event_id => 'e1'); }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step b_claims { SELECT command, attempt FROM saga_claim(ARRAY['payments']); }
step b_reports { SELECT disposition, state FROM saga_advance('o1', 'payment', 'succeeded', event_id => 'e1'); }
step b_commit { COMMIT; }

session observer
step outcome
{
  SELECT saga_id, state, reason,
         (SELECT string_agg(command || ' ' || mode, ', ') FROM saga_outbox o WHERE o.saga_id = i.saga_id) AS outbox,
         (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock
  FROM saga_instances i ORDER BY saga_id;
}

# Neither claim waits.
permutation a_rc b_rc a_claims b_claims a_commit b_commit outcome
permutation a_rr b_rr a_claims b_claims a_commit b_commit outcome
permutation a_ser b_ser a_claims b_claims a_commit b_commit outcome

# One claim has committed since the other began.
permutation a_rc b_rc a_claims a_commit b_claims b_commit outcome
permutation a_rr b_rr a_claims a_commit b_claims b_commit outcome
permutation a_ser b_ser a_claims a_commit b_claims b_commit outcome

# One webhook reaches both.
permutation a_rc b_rc a_reports b_reports a_commit b_commit outcome
permutation a_rr b_rr a_reports b_reports a_commit b_commit outcome
permutation a_ser b_ser a_reports b_reports a_commit b_commit outcome
