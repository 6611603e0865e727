# Two starts at once: of one saga, and of two that want the last unit. One hold, one payment.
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
}
teardown { DROP FUNCTION buy; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step a_buys { SELECT disposition, state FROM buy('o1'); }
step a_rollback { ROLLBACK; }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step b_repeats { SELECT disposition, state FROM buy('o1'); }
step b_buys { SELECT disposition, state FROM buy('o2'); }
step b_commit { COMMIT; }

session observer
step outcome
{
  SELECT saga_id, state, reason,
         (SELECT string_agg(command || ' ' || mode, ', ') FROM saga_outbox o WHERE o.saga_id = i.saga_id) AS outbox,
         (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock
  FROM saga_instances i ORDER BY saga_id;
}

# The buyer clicks twice.
permutation a_rc b_rc a_buys b_repeats a_commit b_commit outcome
permutation a_rr b_rr a_buys b_repeats a_commit b_commit outcome
permutation a_ser b_ser a_buys b_repeats a_commit b_commit outcome

# The first click rolls back.
permutation a_rc b_rc a_buys b_repeats a_rollback b_commit outcome
permutation a_rr b_rr a_buys b_repeats a_rollback b_commit outcome
permutation a_ser b_ser a_buys b_repeats a_rollback b_commit outcome

# Two buyers.
permutation a_rc b_rc a_buys b_buys a_commit b_commit outcome
permutation a_rr b_rr a_buys b_buys a_commit b_commit outcome
permutation a_ser b_ser a_buys b_buys a_commit b_commit outcome

# The first buyer rolls back, so the second is not refused.
permutation a_rc b_rc a_buys b_buys a_rollback b_commit outcome
permutation a_rr b_rr a_buys b_buys a_rollback b_commit outcome
permutation a_ser b_ser a_buys b_buys a_rollback b_commit outcome

# The first buyer has committed since the second began.
permutation a_rc b_rc a_buys a_commit b_buys b_commit outcome
permutation a_rr b_rr a_buys a_commit b_buys b_commit outcome
permutation a_ser b_ser a_buys a_commit b_buys b_commit outcome
