# While a primary key is rebuilt, its copy is unique too. A repeat that meets its twin in both is still a repeat.
# An index on paused() stops the slow session after it has looked for the key, and before it writes it.

setup
{
  SELECT FROM saga_define('order', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'pay', 'queue', 'q', 'undo', 'refund']))));
  SELECT FROM saga_define('other', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'pay', 'queue', 'other', 'undo', 'refund']))));
  CREATE FUNCTION paused(id text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
  BEGIN
    PERFORM pg_advisory_xact_lock(1) WHERE current_setting('test.is_slow', true) = 'on';
    RETURN id;
  END $$;
  CREATE INDEX ON saga.saga (paused(saga_id));
  CREATE INDEX ON saga.effect (paused(effect_id));
  CREATE INDEX ON saga.stock (paused(sku));
  CREATE INDEX ON saga.stock_count (paused(sku));
  CREATE INDEX ON saga.definition (paused(name));
  CREATE INDEX ON saga.reconciliation (paused(queue));
  CREATE INDEX ON saga.sighting (paused(token::text));
  CREATE INDEX ON saga.orphan (paused(effect_id));
  CREATE FUNCTION list(queue text, effect_id text) RETURNS text LANGUAGE sql AS $$
    SELECT finding FROM saga_reconcile(queue, jsonb_build_array(
      jsonb_build_object('effect_id', effect_id, 'reference', 'pi_1', 'stands', true)), now())
  $$;
  CREATE FUNCTION deliver() RETURNS text LANGUAGE plpgsql AS $$
  DECLARE
    command jsonb := jsonb_build_object('effect_id', 'e', 'idempotency_key', 'k', 'mode', 'execute', 'undo', false, 'attempt', 1);
  BEGIN
    IF NOT (saga_effect_begin(command)).run THEN
      RETURN 'answered';
    END IF;
    PERFORM saga_effect_end(command, 'succeeded');
    RETURN 'ran';
  END $$;
}
# Indexes are written oldest first, so the keys must be the newer.
setup { REINDEX INDEX CONCURRENTLY saga.saga_pkey; }
setup { REINDEX INDEX CONCURRENTLY saga.effect_pkey; }
setup { REINDEX INDEX CONCURRENTLY saga.stock_pkey; }
setup { REINDEX INDEX CONCURRENTLY saga.stock_count_pkey; }
setup { REINDEX INDEX CONCURRENTLY saga.definition_name_version_key; }
setup { REINDEX INDEX CONCURRENTLY saga.reconciliation_pkey; }
setup { REINDEX INDEX CONCURRENTLY saga.sighting_pkey; }
setup { REINDEX INDEX CONCURRENTLY saga.orphan_pkey; }
teardown { DROP EXTENSION saga_ext; DROP FUNCTION paused, deliver, list; CREATE EXTENSION saga_ext; }

session slow
setup { SET test.is_slow = on; }
step slow_start { SELECT disposition FROM saga_start('order', 'o1'); }
step slow_deliver { SELECT deliver(); }
step slow_restock { SELECT saga_restock('A', 1); }
step slow_count { SELECT saga_set_stock('A', 5); }
step slow_define { SELECT saga_define('nap', jsonb_build_object('steps', jsonb_build_array(json_object(ARRAY['name', 'nap', 'sleep', '1 hour'])))); }
step slow_reconcile { SELECT FROM saga_reconcile('q', jsonb_build_array(), now()); }
step slow_sight { SELECT list('q', effect_id) FROM saga_steps; }
step slow_orphan { SELECT list('q', 'lost'); }
step slow_done {}

session fast
step pause { SELECT FROM pg_advisory_lock(1); }
step start { SELECT disposition FROM saga_start('order', 'o1'); }
step deliver { SELECT deliver(); }
step restock { SELECT saga_restock('A', 1); }
step count { SELECT saga_set_stock('A', 5); }
step define { SELECT saga_define('nap', jsonb_build_object('steps', jsonb_build_array(json_object(ARRAY['name', 'nap', 'sleep', '1 hour'])))); }
step reconcile { SELECT FROM saga_reconcile('q', jsonb_build_array(), now()); }
step pay { SELECT state FROM saga_advance('o1', 'pay', 'succeeded'); }
step sight { SELECT list('other', effect_id) FROM saga_steps; }
step orphan { SELECT list('other', 'lost'); }
step resume { SELECT FROM pg_advisory_unlock(1); }

session admin
step reindex_sagas { REINDEX INDEX CONCURRENTLY saga.saga_pkey; }
step reindex_effects { REINDEX INDEX CONCURRENTLY saga.effect_pkey; }
step reindex_stock { REINDEX INDEX CONCURRENTLY saga.stock_pkey; }
step reindex_counts { REINDEX INDEX CONCURRENTLY saga.stock_count_pkey; }
step reindex_definitions { REINDEX INDEX CONCURRENTLY saga.definition_name_version_key; }
step reindex_queues { REINDEX INDEX CONCURRENTLY saga.reconciliation_pkey; }
step reindex_sightings { REINDEX INDEX CONCURRENTLY saga.sighting_pkey; }
step reindex_orphans { REINDEX INDEX CONCURRENTLY saga.orphan_pkey; }
step done {}

# Its snapshot stops the rebuild while both indexes take entries.
session reader
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step drop_snapshot { COMMIT; }

permutation take_snapshot reindex_sagas pause slow_start start resume slow_done drop_snapshot done
permutation take_snapshot reindex_effects pause slow_deliver deliver resume slow_done drop_snapshot done
permutation take_snapshot reindex_stock pause slow_restock restock resume slow_done drop_snapshot done
permutation take_snapshot reindex_counts pause slow_count count resume slow_done drop_snapshot done
permutation take_snapshot reindex_definitions pause slow_define define resume slow_done drop_snapshot done
permutation take_snapshot reindex_queues pause slow_reconcile reconcile resume slow_done drop_snapshot done

# Pages of two queues do not take turns, and may list one provider's account.
# An earlier page adds the queue, or the slow session would stop at that row.
permutation start pay reconcile take_snapshot reindex_sightings pause slow_sight sight resume slow_done drop_snapshot done
permutation reconcile take_snapshot reindex_orphans pause slow_orphan orphan resume slow_done drop_snapshot done
