-- An order that a restore has lost does not run again while its payment stands.
\ir include/business.sql
SELECT define_purchase();

CREATE FUNCTION finds(VARIADIC elements jsonb[]) RETURNS text LANGUAGE sql
AS $$ SELECT string_agg(finding, ' ') FROM saga_reconcile('payments', to_jsonb(elements), clock_timestamp()) $$;
CREATE FUNCTION lost_effect(id text) RETURNS text RETURN saga.effect_id(
    id, ('x' || left(encode(sha256(convert_to(id, 'UTF8')), 'hex'), 6) || '0123456789')::bit(64)::bigint, 1, 'payment');
CREATE FUNCTION payment(id text, more jsonb = '{}') RETURNS jsonb
RETURN jsonb_build_object('effect_id', lost_effect(id), 'stands', true, 'reference', 'pay ' || id) || more;
CREATE FUNCTION unmarked(id text) RETURNS jsonb RETURN payment(id, jsonb_build_object('effect_id', id, 'saga_id', id));
CREATE FUNCTION start(id text) RETURNS text
RETURN (SELECT disposition FROM saga_start_many(jsonb_build_array(jsonb_build_object('definition', 'purchase', 'saga_id', id))));
CREATE FUNCTION halted() RETURNS text
RETURN (SELECT string_agg(saga_id, ' ' ORDER BY saga_id) FROM saga_cases WHERE kind = 'error' AND closed_at IS NULL);

SELECT is_empty('SELECT * FROM saga_lost_times()', 'no time is lost before a restore');
SELECT start('in-backup');
SELECT saga_deactivate('a snapshot');
SELECT is((since = started_at, until, had_installation)::text, '(t,,t)', 'it runs from the last call')
FROM saga_lost_times(), saga_instances;

SELECT start('regretted'), start('amended');
SELECT is(status, 'CANCELLED', 'an order that is placed after the restore can be cancelled at once') FROM saga_cancel('regretted');
SELECT is(disposition, 'applied', 'or amended') FROM saga_amend('amended', '{"gift": true}');
SELECT is(disposition, 'deferred', 'one of the backup cannot') FROM saga_cancel('in-backup');
SELECT saga_deactivate('a snapshot of the inactive database');
SELECT is(disposition, 'deferred', 'nor one that a second restore may have set back') FROM saga_cancel('amended');

SELECT is(finds(payment('o-1'), payment('주문/2', '{"saga_id": "주문/2"}'), unmarked('o-3')), 'orphan orphan orphan', 'three orphans');
SELECT throws_ok(format($$SELECT saga_start('purchase', %L)$$, id), 'SG004',
                 format('saga "%s" ran in the time that a restore has lost', id), id || ' is not started again')
FROM unnest('{o-1, 주문/2, o-3}'::text[]) id;
SELECT is(start('주문/3') || ' ' || start('o'), 'applied applied', 'an id that only begins alike is free');
SELECT saga_dismiss(lost_effect('o-1'), 'it has shipped');
SELECT is(start('o-1'), 'invalid', 'a dismissed payment still stands');
SELECT finds(payment('o-1', '{"stands": false}'));
SELECT is(start('o-1'), 'applied', 'a refunded one does not');

SELECT start(id) FROM unnest('{early, early-toss}'::text[]) id;
SELECT is(finds(payment('early'), unmarked('early-toss'), unmarked('in-backup')), 'orphan orphan undecided',
          'a saga of the backup may yet claim a payment with no mark');
SELECT is(halted(), 'early early-toss', 'sagas that were started before the reconciliation halt');
SELECT matches(data ->> 'message', lost_effect('early'), 'and name the payment') FROM saga_data WHERE saga_id = 'early' AND kind = 'error';

SELECT is(finds(payment('other-shop', '{"elsewhere": true}'), payment('on-shard-0', '{"orphan": true}')), 'orphan orphan', 'of other databases');
SELECT finds(payment('on-shard-0', '{"elsewhere": true}'));
SELECT is(start('other-shop') || ' ' || start('on-shard-0'), 'applied invalid', 'only an orphan of another shard keeps its id in use');
SELECT is(count(*), 0::bigint, 'and it is not listed here') FROM saga_orphans WHERE reference = 'pay on-shard-0';
SELECT finds(payment('on-shard-0', '{"elsewhere": true, "stands": false}'));
SELECT is(start('on-shard-0'), 'applied', 'until it is refunded');

SELECT saga_own('pay o-3', 'in-backup', effect_id) FROM saga_steps WHERE saga_id = 'in-backup' AND step = 'payment';
SELECT is(count(*), 0::bigint, 'a payment with no mark leaves the list when a saga claims it') FROM saga_orphans WHERE effect_id = 'o-3';
SELECT is(finds(unmarked('o-3')), 'agrees', 'for good');

-- As if the start and the page had not seen each other.
SELECT start('raced'), finds(payment('x'));
SET session_replication_role = replica;
UPDATE saga.orphan SET saga_id = 'raced' WHERE saga_id = 'x';
RESET session_replication_role;
SELECT saga_activate('reconciled');
SELECT is(halted(), 'early early-toss raced', 'the activation finds a start that the page missed');
SELECT set_eq($$SELECT saga_id FROM saga_claim('{payments}', 100)$$, '{in-backup, amended, 주문/3, o, o-1, other-shop, on-shard-0}'::text[],
              'none of those is charged');
SELECT ok(until > since, 'the lost time ends at the activation') FROM saga_lost_times();

SELECT saga_resolve('early', '*', 'retry', 'the first payment is refunded');
SELECT finds(payment('early'));
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{payments}', 100)), '{early}', 'an operator can let one go on');
SELECT saga_cancel('raced');
SELECT saga_resolve('raced', '*', 'retry', 'it has shipped');
SELECT is(status, 'CANCELLED', 'or end it') FROM saga_instances WHERE saga_id = 'raced';

SELECT * FROM finish();
