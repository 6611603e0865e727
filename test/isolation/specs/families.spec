# A parent's cancel races its child's claim and report, and two children race each other. Then a family meets
# locks that it must not wait for.
# Each transaction takes its snapshot as it begins. Above READ COMMITTED a loser may get a
# serialization failure instead of an answer, and then changes nothing.

setup
{
  SELECT FROM saga_define('parcel', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'goods', 'hold', '$.input.items', 'ttl', '2 hours']),
    json_object(ARRAY['name', 'sold', 'confirm', 'goods']),
    json_object(ARRAY['name', 'label', 'queue', 'shipping', 'timeout', '10 minutes'])::jsonb || jsonb_build_object('pivot', true))));
  SELECT FROM saga_define('cart', jsonb_build_object('deadline', '1 hour', 'steps', jsonb_build_array(
    json_object(ARRAY['name', 'gift', 'hold', '$.input.items', 'ttl', '2 hours']),
    json_object(ARRAY['name', 'given', 'confirm', 'gift']),
    json_object(ARRAY['name', 'p', 'saga', 'parcel', 'each', '$.input.sellers', 'require', 'any'])::jsonb || jsonb_build_object('pivot', true))));
  CREATE FUNCTION one(sku text) RETURNS jsonb
  RETURN jsonb_build_object('items', jsonb_build_array(jsonb_build_object('sku', sku, 'quantity', 1)));
  CREATE FUNCTION buy(id text) RETURNS saga_result
  RETURN saga_start('cart', id, one('B') || jsonb_build_object('sellers', jsonb_build_array(one('A'), one('C'))));
  CREATE TABLE parcels (id text PRIMARY KEY, state text);
  INSERT INTO parcels VALUES ('o1~>p.0');
  SELECT FROM saga_attach('parcels', 'parcel', 'id', 'state'), unnest(ARRAY['A', 'B', 'C']) sku, saga_restock(sku, 5);
  SELECT FROM buy('o1');
}
teardown { SELECT FROM saga_detach('parcels', 'parcel'); DROP TABLE parcels; DROP FUNCTION buy, one; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session buyer
step buyer_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step buyer_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step cancel { SELECT disposition, state FROM saga_cancel('o1'); }
step buy { SELECT disposition FROM buy('o2'); }
step buy_strictly
{
  SELECT FROM saga_definitions, saga_define('strict', jsonb_set(definition, ARRAY['steps', '2', 'require'], '"all"')) WHERE name = 'cart';
  INSERT INTO parcels VALUES ('o3~>p.0');
  SELECT disposition FROM saga_data, saga_start('strict', 'o3', data) WHERE saga_data.saga_id = 'o1' AND kind = 'input';
}
step amend
{
  SELECT disposition FROM saga_amend('o2', jsonb_build_object('sellers', jsonb_build_array(one('A') || jsonb_build_object('to', 'Busan'), one('B'))));
}
step buyer_commit { COMMIT; }

session worker
step worker_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step worker_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step claim { SELECT saga_id FROM saga_claim(ARRAY['shipping'], 2) ORDER BY 1; }
step ship { SELECT disposition, state FROM saga_advance('o1~>p.0', 'label', 'succeeded', attempt => 1); }
step refuse { SELECT disposition, state FROM saga_advance('o1~>p.0', 'label', 'rejected', attempt => 1); }
step refuse_unless_locked
{
  SET saga.skip_locked = on;
  SELECT saga_id, disposition, reason FROM saga_advance_many(jsonb_build_array(
    json_object(ARRAY['saga_id', 'o3~>p.1', 'command', 'label', 'outcome', 'rejected']),
    json_object(ARRAY['saga_id', 'o1~>p.1', 'command', 'label', 'outcome', 'succeeded'])));
}
step worker_commit { COMMIT; }

session other
step other_rc { BEGIN ISOLATION LEVEL READ COMMITTED; DO 'BEGIN END'; }
step other_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step ship_other { SELECT disposition, state FROM saga_advance('o1~>p.1', 'label', 'succeeded', attempt => 1); }
step take_a { SELECT outcome FROM saga_hold('a', one('A') -> 'items'); }
step take_b { SELECT outcome FROM saga_hold('b', one('B') -> 'items'); }
step lock_row { SELECT id FROM parcels FOR UPDATE; }
step other_commit { COMMIT; }

session observer
step sweep { SELECT saga_sweep(); }
step sweep_late { BEGIN; SET LOCAL saga.time_shift = '61 minutes'; SELECT saga_sweep(); COMMIT; }
step outcome { SELECT saga_id, state, reason, (SELECT status FROM saga_holds h WHERE h.saga_id = i.saga_id) AS hold FROM saga_instances i ORDER BY 1; }

# No worker gets a child that the cancel has reached.
permutation buyer_rc worker_rc cancel claim buyer_commit worker_commit outcome
permutation buyer_rr worker_rr cancel claim buyer_commit worker_commit outcome

# The cancel awaits the children that a worker got.
permutation worker_rc buyer_rc claim cancel worker_commit buyer_commit outcome
permutation worker_rr buyer_rr claim cancel worker_commit buyer_commit outcome

# A child ships, so nothing of the parent is undone.
permutation claim buyer_rc worker_rc cancel ship buyer_commit worker_commit ship_other outcome
permutation claim buyer_rr worker_rr cancel ship buyer_commit worker_commit ship_other outcome

# The same, with the report first.
permutation claim worker_rc buyer_rc ship cancel worker_commit buyer_commit ship_other outcome
permutation claim worker_rr buyer_rr ship cancel worker_commit buyer_commit ship_other outcome

# One child is refused, and the other decides.
permutation claim buyer_rc worker_rc cancel refuse buyer_commit worker_commit ship_other outcome
permutation claim buyer_rr worker_rr cancel refuse buyer_commit worker_commit ship_other outcome

# The parent hears of both children.
permutation claim worker_rc other_rc ship ship_other worker_commit other_commit outcome
permutation claim worker_rr other_rr ship ship_other worker_commit other_commit outcome

# The parent has locked B, so its child does not wait for A, whose holder wants B. The sweep takes the hold.
permutation other_rc buyer_rc take_a buy take_b buyer_commit other_commit outcome sweep outcome

# The same for an amendment that has taken B for one child, while the other still lacks A.
permutation other_rc take_a buy buyer_rc amend take_b buyer_commit other_commit outcome sweep outcome

# The sweep does not wait for a child's business row, and the next one turns the family back.
permutation other_rc lock_row sweep_late other_commit outcome sweep_late outcome

# Nor does a worker, whose report would cancel that child. The other family's report goes through.
permutation buy_strictly other_rc lock_row refuse_unless_locked other_commit refuse_unless_locked outcome
