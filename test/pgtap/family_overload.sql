-- More orders than a provider can take, where the charge and that provider are in different members of a family.
SET client_min_messages = warning;
SELECT * FROM no_plan();

\ir include/ticks.sql

CREATE FUNCTION charge(queue text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('queue', queue) || '{"name": "pay", "action": "charge", "undo": "refund", "timeout": "5 seconds"}';
CREATE FUNCTION shipment(queue text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('queue', queue) || '{"name": "ship", "pivot": true}';
CREATE FUNCTION within(deadline text, VARIADIC steps jsonb[]) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('deadline', deadline, 'steps', to_jsonb(steps));
CREATE FUNCTION parcels(child text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('saga', child) || '{"name": "parcels", "each": "$.input.parts", "require": "any", "pivot": true}';

SELECT saga_define('parcel', within('1 day', shipment('van'))) \gset
SELECT saga_define('cart', within('100 seconds', charge('card'), parcels('parcel'))) \gset
CALL run_ticks('cart', 4, '{"card": 99, "van": 6}');
SELECT check_throughput('a slow carrier of three children', 6);
SELECT is(count(*), 0::bigint, 'and no cart ships only in part') FROM saga_instances
WHERE definition = 'parcel' AND status = 'CANCELLED';

SELECT saga_define('hasty', within('100 seconds', shipment('bike'))) \gset
SELECT saga_define('seller', within('1 day', parcels('hasty'))) \gset
SELECT saga_define('mall', within('400 seconds', charge('bank'), '{"name": "seller", "saga": "seller", "pivot": true}')) \gset
CALL run_ticks('mall', 2, '{"bank": 99, "bike": 3}');
SELECT check_throughput('grandchildren with less time than their root', 3);
SELECT saga_sweep(1000) \gset

SELECT saga_define('by_wallet', within('1 day', charge('wallet'))) \gset
SELECT saga_define('paid_by_child', within('100 seconds', '{"name": "payment", "saga": "by_wallet"}', shipment('boat'))) \gset
CALL run_ticks('paid_by_child', 4, '{"wallet": 99, "boat": 2}');
SELECT check_throughput('a child that charges for its parent', 2);

SELECT saga_define('quick', within('1 day', shipment('air'))) \gset
SELECT saga_define('light', within('100 seconds', charge('cash'), parcels('quick'))) \gset
CALL run_ticks('light', 2, '{"cash": 99, "air": 6}');
SELECT is(count(*) FILTER (WHERE action = 'ship'), 600::bigint, 'at capacity every parcel ships') FROM ledger;

SELECT * FROM finish();
