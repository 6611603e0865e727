# saga_exchange beside another worker and a cancel. No command is given twice, and no lease is forgotten.
# Each transaction takes its snapshot as it begins. Above READ COMMITTED a loser may get a
# serialization failure instead of an answer, and then changes nothing.

setup
{
  SELECT saga_define('order', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'pay', 'queue', 'q', 'undo', 'refund', 'timeout', '1 hour']),
    json_object(ARRAY['name', 'ship', 'queue', 'q', 'undo', 'recall', 'timeout', '1 hour']))));
  SELECT saga_start('order', 'o1'), count(*) FROM saga_claim(ARRAY['q']);
  CREATE FUNCTION paid() RETURNS TABLE (disposition text, command text, attempt bigint) LANGUAGE sql AS $$
    SELECT disposition, command, attempt
    FROM saga_exchange(ARRAY['q'], ARRAY[9], 'w', ARRAY['o1'], ARRAY['pay'], ARRAY['succeeded'], NULL, ARRAY[1])
  $$;
}
teardown { DROP FUNCTION paid; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session a
step a_begin { BEGIN; }
step a_exchanges { SELECT * FROM paid(); }
step a_cancels { SELECT disposition FROM saga_cancel('o1'); }
step a_rollback { ROLLBACK; }
step a_commit { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step b_exchanges { SELECT * FROM paid(); }
step b_claims { SELECT command FROM saga_exchange(ARRAY['q'], ARRAY[9]); }
step b_cancels { SELECT disposition FROM saga_cancel('o1'); }
step b_commit { COMMIT; }

session observer
step outcome
{
  SELECT status, (SELECT string_agg(format('%s %s', command, attempt), ', ' ORDER BY command) FROM saga_outbox) AS outbox
  FROM saga_instances;
}

# One report reaches both.
permutation a_begin b_rc a_exchanges b_exchanges a_commit b_commit outcome
permutation a_begin b_rr a_exchanges b_exchanges a_commit b_commit outcome
permutation a_begin b_ser a_exchanges b_exchanges a_commit b_commit outcome
permutation a_begin b_rr a_exchanges b_exchanges a_rollback b_commit outcome

# The next command is nobody else's, before the commit or after it.
permutation a_begin b_rc a_exchanges b_claims a_commit b_claims b_commit outcome

# A cancel that comes second leaves the shipment to its worker, and refunds nothing until that has answered.
permutation a_begin b_rc a_exchanges b_cancels a_commit b_commit outcome
permutation a_begin b_rr a_exchanges b_cancels a_commit b_commit outcome

# After one that comes first, the worker gets the refund and no shipment.
permutation a_begin b_rc a_cancels b_exchanges a_commit b_commit outcome
permutation a_begin b_ser a_cancels b_exchanges a_commit b_commit outcome
