-- Holds: a saga's under each on_lost policy, and those of an inventory service.
\ir include/harness.sql
SELECT plan(122);

CREATE FUNCTION items(VARIADIC lines text[]) RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_agg(jsonb_build_object('sku', split_part(line, '*', 1), 'quantity', split_part(line, '*', 2)::int))
        FROM unnest(lines) line);

CREATE FUNCTION generation_of(id text) RETURNS bigint LANGUAGE sql
RETURN (SELECT generation FROM saga_holds WHERE id IN (hold_id, saga_id));

CREATE FUNCTION policy(on_lost text) RETURNS jsonb LANGUAGE sql
RETURN changed('allocation', jsonb_build_object('on_lost', on_lost));

SELECT scenario('all lines or none, and lines of one SKU are summed');
SELECT restock('SKU-B', 3);
SELECT starts('applied CANCELLED insufficient_stock', 'o2', order_input() || jsonb_build_object('items', items('SKU-B*1', 'SKU-A*2')));
SELECT starts('applied CANCELLED insufficient_stock', 'o3', order_input() || jsonb_build_object('items', items('SKU-B*2', 'SKU-B*2')));
SELECT starts('applied CANCELLED insufficient_stock', 'o4', order_input() || jsonb_build_object('items', items('SKU-B*1', 'SKU-Z*1')));
SELECT stock_is('3/0/0', 'SKU-B');
SELECT starts('applied INVENTORY_HELD', 'o1', order_input() || jsonb_build_object('items', items('SKU-B*1', 'SKU-A*1', 'SKU-B*2')));
SELECT stock_is('0/3/0', 'SKU-B');
SELECT restock('SKU-B', 5);
SELECT cancels('applied CANCELLED cancelled');
SELECT stock_is('8/0/0', 'SKU-B');
SELECT stock_is('1/0/0');

SELECT scenario('a batch is served in full or in part, and never oversold');
SELECT restock('SKU-A', 2);
SELECT expect(count(*) FILTER (WHERE state = 'INVENTORY_HELD'), 3, 'three of ten') FROM saga_start_many((
    SELECT jsonb_agg(jsonb_build_object('definition', 'flow', 'saga_id', 'o' || n, 'input', order_input()))
    FROM generate_series(1, 10) n));
SELECT stock_is('0/3/0');

SELECT scenario('the default ttl and policy', changed('inventory', '{"ttl": null}', changed('allocation', '{"on_lost": null}')));
SELECT reaches('payment');
SELECT time_passes('14 minutes');
SELECT state_is('INVENTORY_HELD');
SELECT time_passes('61 seconds');
SELECT state_is('CANCELLED hold_lost');

SELECT scenario('compensate: a payment in doubt is settled first');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'unknown', 'applied PAYMENT_UNKNOWN');
SELECT provider_receives('payment#1');
SELECT time_passes('11 hours');
SELECT state_is('COMPENSATING hold_lost');
SELECT stock_is('1/0/0');
SELECT claims_and_answers('payment#2?', 'applied COMPENSATING payment_succeeded_but_hold_lost');
SELECT cases_are('%hold_lost:inventory%');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_succeeded_but_hold_lost');
SELECT stock_is('1/0/0');

SELECT scenario('rehold, with stock left', policy('rehold'));
SELECT reaches('payment');
SELECT generation_of('o1') AS first_generation \gset
SELECT time_passes('11 hours');
SELECT stock_is('1/0/0');
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT stock_is('0/0/1');
SELECT expect_true(generation_of('o1') > :first_generation, 'a new generation');
SELECT cases_are('(hold_lost:inventory)');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT stock_is('1/0/0');

SELECT scenario('rehold, with no sweep', policy('rehold'));
SELECT reaches('payment');
SELECT time_passes_unswept('11 hours');
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT stock_is('0/0/1');

SELECT scenario('rehold, with the unit gone', policy('rehold'));
SELECT reaches('payment');
SELECT time_passes_unswept('11 hours');
SELECT expect(outcome, 'held', 'another buyer') FROM saga_hold('other', items('SKU-A*1'));
SELECT claims_and_answers('payment#1', 'applied COMPENSATING payment_succeeded_but_hold_lost');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED payment_succeeded_but_hold_lost');
SELECT stock_is('0/1/0');
SELECT ledger_is('payment payment.undo');

SELECT scenario('review, and a new grant', policy('review'));
SELECT reaches('payment');
SELECT time_passes('11 hours');
SELECT expect(outcome, 'held', 'another buyer') FROM saga_hold('other', items('SKU-A*1'));
SELECT claims_and_answers('payment#1', 'applied NEEDS_REVIEW payment_succeeded_but_hold_lost');
SELECT cases_are('hold_lost:inventory');
SELECT claims('');
SELECT cannot_resolve('inventory', 'accept');
SELECT resolves('inventory', 'retry', '% NEEDS_REVIEW payment_succeeded_but_hold_lost');
SELECT restock('SKU-A', 1);
SELECT resolves('inventory', 'retry', 'applied PAYMENT_AUTHORIZED');
SELECT stock_is('0/1/1');
SELECT claims_and_answers('shipping#1', 'applied SHIPPING_CREATED');

SELECT scenario('review, and a cancel', policy('review'));
SELECT reaches('payment');
SELECT time_passes('11 hours');
SELECT claims_and_answers('payment#1', 'applied NEEDS_REVIEW payment_succeeded_but_hold_lost');
SELECT cancels('applied COMPENSATING %');
SELECT cases_are('(hold_lost:inventory)');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED %');
SELECT stock_is('1/0/0');

SELECT scenario('two holds, of which the second is refused', steps(
    '{"name": "first", "hold": "$.input.items"}', '{"name": "second", "hold": "$.input.items"}',
    '{"name": "keep_first", "confirm": "first"}', '{"name": "keep_second", "confirm": "second"}'));
SELECT starts('applied CANCELLED insufficient_stock');
SELECT restock('SKU-A', 1);
SELECT starts('applied COMPLETED', 'o2');
SELECT stock_is('0/0/2');

SELECT scenario('the hold functions refuse the hold of a saga');
SELECT reaches('payment');
SELECT refuses(format(statement, hold_id, generation), 'SG009', statement) FROM saga_holds, unnest(ARRAY[
    $$SELECT saga_hold(%L, items('SKU-A*1'))$$, 'SELECT saga_hold_confirm(%L, %s)',
    $$SELECT saga_hold_renew(%L, %s, '1 hour')$$, 'SELECT saga_hold_release(%L, %s)']) statement;
SELECT stock_is('0/1/0');

SELECT scenario('hold, confirm and release, each twice');
SELECT expect(outcome, 'held', 'hold') FROM generate_series(1, 2) n, saga_hold('h', items('SKU-A*' || n));
SELECT stock_is('0/1/0');
SELECT expect(outcome, 'insufficient_stock', 'another') FROM saga_hold('other', items('SKU-A*1'));
SELECT expect(saga_hold_confirm('h', generation_of('h') + 1), 'lost', 'confirm of another generation');
SELECT expect(saga_hold_confirm('h', generation_of('h')), 'confirmed', 'confirm') FROM generate_series(1, 2);
SELECT time_passes('1 day');
SELECT stock_is('0/0/1');
SELECT expect(outcome, 'confirmed', 'a known id') FROM saga_hold('h', items('SKU-A*1'));
SELECT expect(saga_hold_release('h', generation_of('h') + 1), 'lost', 'release of another generation');
SELECT stock_is('0/0/1');
SELECT expect(saga_hold_release('h', generation_of('h')), 'released', 'release') FROM generate_series(1, 2);
SELECT expect(saga_hold_confirm('h', generation_of('h')), 'lost', 'confirm after release');
SELECT expect_true(outcome <> 'held', 'renew after release') FROM saga_hold_renew('h', generation_of('h'), '1 hour');
SELECT stock_is('1/0/0');

SELECT scenario('a release that comes first blocks the late hold');
SELECT expect(saga_hold_release('h'), 'released', 'release');
SELECT expect(outcome, 'released', 'hold') FROM saga_hold('h', items('SKU-A*1'));
SELECT stock_is('1/0/0');

SELECT scenario('a hold expires by the clock');
SELECT generation AS first_generation FROM saga_hold('h', items('SKU-A*1')) \gset
SELECT time_passes_unswept('16 minutes');
SELECT expect(saga_hold_confirm('h', :first_generation), 'lost', 'confirm');
SELECT expect(outcome, 'expired', 'a known id') FROM saga_hold('h', items('SKU-A*1'));
SELECT expect_true(outcome = 'held' AND generation > :first_generation, 'the next buyer reclaims it')
FROM saga_hold('other', items('SKU-A*1'));
SELECT expect(outcome, 'insufficient_stock', 'renew') FROM saga_hold_renew('h', :first_generation, '1 hour');
SELECT expect(saga_hold_release('h'), 'released', 'release');
SELECT stock_is('0/1/0');
SELECT time_passes('16 minutes');
SELECT stock_is('1/0/0');
SELECT expect(status, 'expired', 'the sweep expires it') FROM saga_holds WHERE hold_id = 'other';

SELECT scenario('renewals');
SELECT generation AS first_generation FROM saga_hold('h', items('SKU-A*1'), '10 minutes') \gset
SELECT expect(generation, :first_generation, 'in time, the generation stays') FROM saga_hold_renew('h', :first_generation, '1 hour');
SELECT time_passes('59 minutes');
SELECT stock_is('0/1/0');
SELECT time_passes_unswept('2 minutes');
SELECT expect_true(outcome = 'held' AND generation > :first_generation, 'too late, it is granted anew')
FROM saga_hold_renew('h', :first_generation, '1 hour');
SELECT stock_is('0/1/0');
SELECT expect(saga_hold_confirm('h', :first_generation), 'lost', 'the old generation cannot confirm');
SELECT expect(saga_hold_release('h', :first_generation), 'lost', 'or release');
SELECT expect(saga_hold_confirm('h', generation_of('h')), 'confirmed', 'the new one can');

SELECT scenario('taking stock away');
SELECT expect(outcome, 'held', 'hold') FROM saga_hold('h', items('SKU-A*1'));
SELECT refuses($$SELECT saga_restock('SKU-A', -1)$$, 'SG009', 'what is reserved cannot be taken');
SELECT time_passes_unswept('16 minutes');
SELECT restock('SKU-A', -1);
SELECT stock_is('0/0/0');

SELECT end_scenarios();
