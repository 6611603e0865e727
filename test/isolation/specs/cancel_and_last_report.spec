# A cancel races the report that completes the saga. It is never applied to a saga that completes.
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
  SELECT saga_advance('o1', 'payment', 'succeeded');
  SELECT command AS leased FROM saga_claim(ARRAY['shipping']);
}
teardown { DROP FUNCTION buy; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session buyer
step buyer_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step buyer_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step buyer_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step cancel { SELECT disposition, state FROM saga_cancel('o1'); }
step cancel_trip { SELECT disposition, state FROM saga_cancel('t1'); }
step buyer_commit { COMMIT; }

session worker
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step worker_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step ship { SELECT disposition, state FROM saga_advance('o1', 'shipping', 'succeeded', attempt => 1); }
step book { SELECT disposition, state FROM saga_advance('t1', 'hotel', 'succeeded', attempt => 1); }
step worker_commit { COMMIT; }

session observer
step start_trip
{
  SELECT saga_define('trip', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'hotel', 'queue', 'hotels', 'undo', 'cancel', 'timeout', '10 minutes']))));
  SELECT state FROM saga_start('trip', 't1');
  SELECT command AS leased FROM saga_claim(ARRAY['hotels']);
}
step outcome
{
  SELECT saga_id, state, reason,
         (SELECT string_agg(command || ' ' || mode, ', ') FROM saga_outbox o WHERE o.saga_id = i.saga_id) AS outbox,
         (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock
  FROM saga_instances i ORDER BY saga_id;
}

# The cancel is first: deferred.
permutation buyer_rc worker_rc cancel ship buyer_commit worker_commit outcome
permutation buyer_rr worker_rr cancel ship buyer_commit worker_commit outcome
permutation buyer_ser worker_ser cancel ship buyer_commit worker_commit outcome

# The report is first: too late.
permutation buyer_rc worker_rc ship cancel worker_commit buyer_commit outcome
permutation buyer_rr worker_rr ship cancel worker_commit buyer_commit outcome
permutation buyer_ser worker_ser ship cancel worker_commit buyer_commit outcome

# With no pivot a cancel that is first is applied, so the last success is undone and completes nothing.
permutation start_trip buyer_rc worker_rc cancel_trip book buyer_commit worker_commit outcome
permutation start_trip buyer_rc worker_rc book cancel_trip worker_commit buyer_commit outcome
