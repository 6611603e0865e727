# saga_extend races a report and the sweep. A worker that is told of a longer lease has it.
# Each transaction takes its snapshot as it begins. Above READ COMMITTED a loser may get a
# serialization failure instead of an answer, and then changes nothing.

setup
{
  SELECT FROM saga_define('job', jsonb_build_object('deadline', '5 hours', 'steps', jsonb_build_array(
    json_object(ARRAY['name', 'work', 'queue', 'jobs', 'undo', 'undo', 'timeout', '10 minutes']))));
  SELECT FROM saga_start('job', 'j1');
  SELECT FROM saga_claim(ARRAY['jobs']);
}
teardown { DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session heart
step heart_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step heart_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step extend { SELECT saga_extend('j1', 'work', 1, '1 hour') > now() + '59 minutes' AS is_extended; }
step heart_commit { COMMIT; }

session worker
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step report { SELECT disposition, state FROM saga_advance('j1', 'work', 'succeeded', attempt => 1); }
step worker_commit { COMMIT; }

session sweeper
setup { SET saga.time_shift = '11 minutes'; }
step sweeper_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step sweeper_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step sweep { SELECT saga_sweep(); }
step sweeper_commit { COMMIT; }

session observer
step outcome { SELECT state, (SELECT due_at > now() + '50 minutes' AND claimed_at IS NOT NULL FROM saga_outbox) AS is_leased FROM saga_instances; }

# The report ends the longer lease.
permutation heart_rc worker_rc extend report heart_commit worker_commit outcome
permutation heart_rr worker_rr extend report heart_commit worker_commit outcome

# There is no lease left to extend.
permutation worker_rc heart_rc report extend worker_commit heart_commit outcome
permutation worker_rr heart_rr report extend worker_commit heart_commit outcome

# The sweep does not wait, and the next leaves the lease alone.
permutation heart_rc sweeper_rc extend sweep heart_commit sweeper_commit sweep outcome
permutation heart_rr sweeper_rr extend sweep heart_commit sweeper_commit sweep outcome

# The lease has run out, and the worker is told to stop.
permutation sweeper_rc heart_rc sweep extend sweeper_commit heart_commit outcome
permutation sweeper_rr heart_rr sweep extend sweeper_commit heart_commit outcome

# The extension has committed since the sweep began.
permutation heart_rc sweeper_rc extend heart_commit sweep sweeper_commit outcome
permutation heart_rr sweeper_rr extend heart_commit sweep sweeper_commit outcome
