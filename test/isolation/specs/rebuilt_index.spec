# A session remembers which indexes take entries. One that is built concurrently must get them from the moment
# it is ready, long before it is valid: a primary key that lacked a saga would let it start twice.

setup
{
  SELECT saga_define('order', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'pay', 'queue', 'q', 'undo', 'refund']))));
}
teardown { DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session shop
step begin { BEGIN; }
step start_first { SELECT disposition FROM saga_start('order', 'first'); }
step commit { COMMIT; }
step start_unready { SELECT disposition FROM saga_start('order', 'unready'); }
step start_ready { SELECT disposition FROM saga_start('order', 'ready'); }
step repeat { SELECT saga_id, disposition FROM saga_start_each('order', ARRAY['first', 'unready', 'ready']); }

session admin
step reindex { REINDEX INDEX CONCURRENTLY saga.saga_pkey; }
step done {}

# Its snapshot stops the rebuild after the last scan of the table.
session reader
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step await_scan
{
  DO $$
  BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE phase = 'waiting for old snapshots') LOOP
      PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
    END LOOP;
  END $$;
}
step drop_snapshot { COMMIT; }

permutation take_snapshot begin start_first reindex start_unready commit await_scan start_ready drop_snapshot done repeat
