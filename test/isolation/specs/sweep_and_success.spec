# A sweep finds a lease run out just as its success is reported. The success stands.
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

session sweeper
setup { SET saga.time_shift = '11 minutes'; }
step sweeper_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step sweeper_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step sweeper_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step sweep { SELECT saga_sweep(); }
step sweeper_commit { COMMIT; }

session worker
setup { SET saga.time_shift = '11 minutes'; }
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step worker_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step succeed { SELECT disposition, state FROM saga_advance('o1', 'payment', 'succeeded', attempt => 1); }
step repeat { SELECT disposition, state FROM saga_advance('o1', 'payment', 'succeeded', attempt => 1); }
step worker_commit { COMMIT; }

session observer
step outcome
{
  SELECT saga_id, state, reason,
         (SELECT string_agg(command || ' ' || mode, ', ') FROM saga_outbox o WHERE o.saga_id = i.saga_id) AS outbox,
         (SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock) AS stock
  FROM saga_instances i ORDER BY saga_id;
}

# The sweep is first; the worker repeats its report, as it does after a failure.
permutation sweeper_rc worker_rc sweep succeed sweeper_commit worker_commit repeat outcome
permutation sweeper_rr worker_rr sweep succeed sweeper_commit worker_commit repeat outcome
permutation sweeper_ser worker_ser sweep succeed sweeper_commit worker_commit repeat outcome

# The report is first, and the sweep does not wait for it.
permutation sweeper_rc worker_rc succeed sweep worker_commit sweeper_commit outcome
permutation sweeper_rr worker_rr succeed sweep worker_commit sweeper_commit outcome
permutation sweeper_ser worker_ser succeed sweep worker_commit sweeper_commit outcome

# The report has committed since the sweep began.
permutation sweeper_rc worker_rc succeed worker_commit sweep sweeper_commit outcome
permutation sweeper_rr worker_rr succeed worker_commit sweep sweeper_commit outcome
permutation sweeper_ser worker_ser succeed worker_commit sweep sweeper_commit outcome
