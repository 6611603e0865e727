# A wait is answered while the step before it is being reported. The answer is kept in either order.
# Each transaction takes its snapshot as it begins. Above READ COMMITTED a loser may get a
# serialization failure instead of an answer, and then changes nothing.

setup
{
  SELECT saga_define('trip', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'flight', 'queue', 'flights', 'undo', 'cancel']),
    json_object(ARRAY['name', 'approval', 'wait', '1 hour']))));
  SELECT state FROM saga_start('trip', 'o1');
}
teardown { DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session approver
step approver_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step approver_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step approver_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step approve { SELECT disposition, state FROM saga_advance('o1', 'approval', 'succeeded'); }
step approve_again { SELECT disposition, state FROM saga_advance('o1', 'approval', 'succeeded'); }
step approver_commit { COMMIT; }

session worker
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step worker_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; DO 'BEGIN END'; }
step book { SELECT disposition, state FROM saga_advance('o1', 'flight', 'succeeded'); }
step book_again { SELECT disposition, state FROM saga_advance('o1', 'flight', 'succeeded'); }
step worker_commit { COMMIT; }

session observer
step outcome
{
  SELECT saga_id, state, reason,
         (SELECT string_agg(command || ' ' || mode, ', ') FROM saga_outbox o WHERE o.saga_id = i.saga_id) AS outbox
  FROM saga_instances i ORDER BY saga_id;
}

# The answer commits first. The loser repeats its call, as it does after a failure.
permutation approver_rc worker_rc approve book approver_commit worker_commit book_again outcome
permutation approver_rr worker_rr approve book approver_commit worker_commit book_again outcome
permutation approver_ser worker_ser approve book approver_commit worker_commit book_again outcome

# The step commits first.
permutation approver_rc worker_rc book approve worker_commit approver_commit approve_again outcome
permutation approver_rr worker_rr book approve worker_commit approver_commit approve_again outcome
permutation approver_ser worker_ser book approve worker_commit approver_commit approve_again outcome
