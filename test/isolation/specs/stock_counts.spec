# A count meets buyers, workers and another count. A has ten units in three buckets, of which o1 holds two
# and o2 has confirmed three.

setup
{
  SELECT saga_restock('A', 6), saga_restock('B', 5), saga_define('order', jsonb_build_object('steps', jsonb_build_array(
    json_object(ARRAY['name', 'inventory', 'hold', '$.input.items', 'ttl', '1 hour']),
    json_object(ARRAY['name', 'payment', 'wait', '30 minutes']),
    json_object(ARRAY['name', 'allocation', 'confirm', 'inventory']),
    json_object(ARRAY['name', 'shipping', 'queue', 'shipping'])::jsonb || jsonb_build_object('pivot', true))));
  CREATE FUNCTION buy(id text, quantity int, sku text = 'A') RETURNS text LANGUAGE sql RETURN (saga_start('order', id,
    jsonb_build_object('items', jsonb_build_array(jsonb_build_object('sku', sku, 'quantity', quantity))))).status;
  SELECT buy('o1', 2), buy('o2', 3);
  SELECT FROM saga_advance('o2', 'payment', 'succeeded');
  INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) VALUES ('A', 2, 0, 0, 2), ('A', 2, 0, 0, 2);
}
teardown { DROP FUNCTION buy; DROP EXTENSION saga_ext; CREATE EXTENSION saga_ext; }

session feed
step feed_rc { BEGIN; }
step feed_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step count_4 { SELECT saga_set_stock('A', 4); }
step count_7 { SELECT saga_set_stock('A', 7); }
step count_10 { SELECT saga_set_stock('A', 10); }
step count_b { SELECT saga_set_stock('B', 1); }
step feed_commit { COMMIT; }

session shop
step shop_rc { BEGIN; }
step shop_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN END'; }
step buy_1 { SELECT buy('o3', 1); }
step buy_2 { SELECT buy('o4', 2); }
step buy_b { SELECT buy('o5', 2, 'B'); }
step pay { SELECT state FROM saga_advance('o1', 'payment', 'succeeded'); }
step ship { SELECT state FROM saga_advance('o2', 'shipping', 'succeeded'); }
step cancel { SELECT state FROM saga_cancel('o2'); }
step write_off { SELECT saga_restock('A', -1); }
step count_earlier { SELECT saga_set_stock('A', 50, now() - interval '1 hour'); }
step shop_commit { COMMIT; }

session observer
step buy_late { SELECT buy('o6', 1); }
step outcome { SELECT *, (SELECT detail !~ 'not add up' FROM saga_health WHERE check_name = 'stock') AS adds_up FROM saga_stock ORDER BY sku; }

# The count waits, and what commits meanwhile is still promised.
permutation shop_rc buy_2 count_4 shop_commit outcome
permutation shop_rc pay count_4 shop_commit outcome
permutation shop_rc pay ship count_4 shop_commit outcome
permutation shop_rc cancel count_4 shop_commit outcome
permutation shop_rc write_off count_4 shop_commit outcome

# Buyers wait for the count. A cancel does not, and its units pay off what is short.
permutation feed_rc count_4 buy_1 feed_commit outcome
permutation feed_rc count_4 cancel feed_commit outcome buy_2 buy_1 outcome
permutation feed_rc count_4 count_earlier feed_commit outcome

# A count that changes nothing holds nobody up.
permutation feed_rc count_10 buy_2 feed_commit outcome

# Out of order, the count does not wait for A, since the buyer may come to wait for B.
permutation shop_rc feed_rc buy_1 count_b count_4 buy_b feed_commit shop_commit buy_late outcome
permutation shop_rc feed_rc buy_1 count_b count_7 feed_commit shop_commit buy_2 buy_late outcome

# An old snapshot is refused.
permutation feed_rr buy_2 count_4 feed_commit outcome
permutation shop_rr count_4 buy_2 shop_commit outcome
