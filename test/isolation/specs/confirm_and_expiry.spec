# A payment confirms its hold just as another buyer, whose clock is past the expiry, wants the unit.
# Only one of them gets it.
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
  SELECT command AS leased FROM saga_claim(ARRAY['payments']);
}
teardown { DROP FUNCTION buy; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session buyer
setup { SET saga.time_shift = '61 minutes'; }
step buyer_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step buyer_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step buyer_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step buy { SELECT disposition, state FROM buy('o2'); }
step buyer_commit { COMMIT; }

session worker
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step worker_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step pay { SELECT disposition, state FROM saga_advance('o1', 'payment', 'succeeded', attempt => 1); }
step worker_commit { COMMIT; }

session observer
step outcome
{
  SELECT saga_id, state, reason,
         (SELECT string_agg(command || ' ' || mode, ', ') FROM saga_outbox o WHERE o.saga_id = i.saga_id) AS outbox,
         (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock
  FROM saga_instances i ORDER BY saga_id;
}

# The confirm is first.
permutation buyer_rc worker_rc pay buy worker_commit buyer_commit outcome
permutation buyer_rr worker_rr pay buy worker_commit buyer_commit outcome
permutation buyer_ser worker_ser pay buy worker_commit buyer_commit outcome

# The buyer is first.
permutation buyer_rc worker_rc buy pay buyer_commit worker_commit outcome
permutation buyer_rr worker_rr buy pay buyer_commit worker_commit outcome
permutation buyer_ser worker_ser buy pay buyer_commit worker_commit outcome
