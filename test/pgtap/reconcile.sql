-- Each finding of saga_reconcile, and what follows from it.
\ir include/harness.sql
SELECT * FROM no_plan();

CREATE FUNCTION shown(stands boolean, reference text = 'pi_1', key int = NULL, step text = 'payment', id text = 'o1')
RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('effect_id', effect_id, 'stands', stands, 'reference', shown.reference,
                              'idempotency_key', effect_id || '-d' || key, 'result', jsonb_build_object('id', shown.reference))
    FROM saga.saga s JOIN saga.step p USING (definition_id), saga.effect_id(s.saga_id, token, step_number, name) effect_id
    WHERE s.saga_id = id AND p.name = shown.step
$$;

CREATE FUNCTION stored() RETURNS text LANGUAGE sql AS $$
    SELECT concat((SELECT array_agg(s ORDER BY s) FROM saga.saga s), (SELECT count(*) FROM saga.history),
                  (SELECT array_agg(c ORDER BY c) FROM saga.review_case c), (SELECT count(*) FROM saga.report_inbox),
                  (SELECT array_agg(g ORDER BY g) FROM saga.sighting g), (SELECT array_agg(r ORDER BY r) FROM saga.reconciliation r))
$$;

-- Gives the page, and then the same again.
CREATE FUNCTION finds_as_of(as_of timestamptz, expected text, VARIADIC page jsonb[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    got text := (SELECT string_agg(finding, ' ') FROM saga_reconcile('payments', to_jsonb(page), as_of));
    before text := stored();
BEGIN
    RETURN NEXT observed(got, expected, 'reconcile');
    PERFORM saga_reconcile('payments', to_jsonb(page), as_of);
    RETURN NEXT expect(stored(), before, 'the same page again changes nothing');
END $$;

CREATE FUNCTION finds(expected text, VARIADIC page jsonb[]) RETURNS SETOF text LANGUAGE sql
AS $$ SELECT finds_as_of(shifted_now(), expected, VARIADIC page) $$;

SELECT scenario('a completed order');
SELECT reaches(NULL);
SELECT finds('agrees agrees', shown(true), shown(true, 'shp_1', step => 'shipping'));
SELECT expect(array_agg(concat_ws(' ', saga_id, finding)), '{agrees,"o1 agrees",orphan,"o1 agrees"}', 'findings come in the page''s order')
FROM saga_reconcile('payments', jsonb_build_array('{"effect_id": "z", "stands": false}'::jsonb, shown(true),
                                                  '{"effect_id": "a", "stands": true}'::jsonb, shown(true)), shifted_now());
SELECT finds('agrees agrees', shown(false), shown(true)); -- a part stands
SELECT cases_are('');

SELECT scenario('an open step, and one that changed after the listing');
SELECT reaches('payment');
SELECT finds('undecided', shown(true));
SELECT shifted_now() AS before_payment \gset
SELECT claims_and_answers('payment#1', 'applied PAYMENT_AUTHORIZED');
SELECT finds_as_of(:'before_payment', 'undecided', shown(false));
SELECT shifted_now() AS before_shipping \gset
SELECT claims_and_reports('shipping#1', 'retry', 'applied SHIPPING_PENDING');
SELECT finds_as_of(:'before_shipping', 'agrees', shown(true)); -- only another step changed
SELECT cancels('applied COMPENSATING cancelled');
SELECT finds('undecided', shown(false));
SELECT shifted_now() AS before_refund \gset
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT finds_as_of(:'before_refund', 'undecided', shown(true));
SELECT finds('agrees', shown(false));
SELECT cases_are('');

SELECT scenario('a charge in a cancelled order');
SELECT reaches('payment');
SELECT claims_and_reports('payment#1', 'rejected', 'applied CANCELLED payment_rejected');
SELECT finds('agrees', shown(false));
SELECT provider_receives('payment#1');
SELECT finds('unrecorded', shown(true));
SELECT claims('payment.undo#1');
SELECT expect((sent('payment.undo#1')).result, '{"id": "pi_1"}', 'the undo has the result that the listing gave');
SELECT answers('payment.undo#1', 'applied CANCELLED payment_rejected');
SELECT finds('agrees', shown(false));
SELECT ledger_is('payment payment.undo');

SELECT scenario('a step that was never issued');
SELECT reaches('payment');
SELECT finds('unrecorded', shown(true, 'shp_1', step => 'shipping'));
SELECT cases_are('unexpected_success:shipping');
SELECT state_is('INVENTORY_HELD');
SELECT resolves('shipping', 'accept', 'applied INVENTORY_HELD');
SELECT finds('unrecorded', shown(true, 'shp_1', step => 'shipping'));
SELECT cases_are('(unexpected_success:shipping)');

SELECT scenario('two charges in one page');
SELECT reaches('shipping');
SELECT finds('twice twice', shown(true), shown(true, 'pi_2'));
SELECT cases_are('conflict:payment');
SELECT claims('');
SELECT resolves('payment', 'accept', 'applied PAYMENT_AUTHORIZED');
SELECT finds('twice twice', shown(true, 'pi_2'), shown(true));
SELECT cases_are('(conflict:payment)');
SELECT finds('agrees', shown(false, 'pi_2')); -- the second is refunded, and the first still stands
SELECT finds('twice', shown(true, 'pi_3'));
SELECT cases_are('(conflict:payment) conflict:payment');

SELECT scenario('two charges, days apart');
SELECT reaches(NULL);
SELECT finds('agrees', shown(true));
SELECT time_passes('3 days');
SELECT finds('twice', shown(true, 'pi_2'));
SELECT cases_are('conflict:payment');
SELECT state_is('COMPLETED');

SELECT scenario('a refund in the dashboard');
SELECT reaches('shipping');
SELECT shifted_now() AS before_reversal \gset
SELECT finds('agrees', shown(true));
SELECT provider_reverses('payment#1');
SELECT finds('taken_back', shown(false));
SELECT state_is('NEEDS_REVIEW payment_reversed');
SELECT cases_are('conflict:payment');
SELECT claims('');
SELECT expect(data #>> '{}', 'Reconciliation: taken_back, reference pi_1.', 'history says where it came from')
FROM saga_data WHERE kind = 'note';
SELECT finds('agrees', shown(false));
SELECT finds_as_of(:'before_reversal', 'undecided', shown(true));

-- The second card has a key and a reference of its own.
SELECT resolves('payment', 'retry', 'applied %');
SELECT claims_and_answers('payment#2', 'applied PAYMENT_AUTHORIZED');
SELECT finds('agrees', shown(false, key => 1));
SELECT finds('agrees', shown(true, 'pi_2', 2));
SELECT provider_reverses('payment#2');
SELECT finds('taken_back', shown(false, 'pi_2'));
SELECT cases_are('(conflict:payment) conflict:payment');

SELECT scenario('the rest is refunded after an operator let a part pass');
SELECT reaches(NULL);
SELECT notifies('payment', 'reversed', 'conflict COMPLETED', event_id => 'evt_1');
SELECT finds('agrees', shown(true));
SELECT resolves('payment', 'succeeded', 'applied COMPLETED');
SELECT finds('taken_back', shown(false) || '{"event_id": "evt_1"}'); -- the reversal that was settled
SELECT cases_are('(conflict:payment)');
SELECT finds('taken_back', shown(false));
SELECT resolves('payment', 'succeeded', 'applied COMPLETED');
SELECT finds('taken_back', shown(false));
SELECT cases_are('(conflict:payment) (conflict:payment)');

SELECT scenario('a refund that failed afterwards');
SELECT reaches('shipping');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#1', 'applied CANCELLED cancelled');
SELECT provider_reverses('payment.undo#1');
SELECT finds('not_undone', shown(true, key => 1));
SELECT cases_are('conflict:payment.undo');
SELECT finds('agrees', shown(true));
SELECT resolves('payment.undo', 'retry', 'applied COMPENSATING cancelled');
SELECT claims_and_answers('payment.undo#2', 'applied CANCELLED cancelled');
SELECT provider_reverses('payment.undo#2');
SELECT finds('not_undone', shown(true));
SELECT cases_are('(conflict:payment.undo) conflict:payment.undo');

SELECT scenario('a key that this database never gave out');
SELECT reaches(NULL);
SELECT finds('unrecorded', shown(true, key => 2));
SELECT cases_are('unexpected_success:payment');

SELECT scenario('an erased order');
SELECT reaches(NULL);
SELECT finds('agrees', shown(true));
SELECT saga_erase('o1');
SELECT finds('agrees', shown(true));
SELECT expect(count(*), 0::bigint, 'a page that agrees brings no data back') FROM saga_data;
SELECT finds('taken_back', shown(false));
SELECT expect(ok, false, 'a finding asks for another erasure') FROM saga_health WHERE check_name = 'erased';
SELECT saga_erase('o1');
SELECT expect(count(*), 0::bigint, 'which takes its reference and result') FROM saga_data;

SELECT end_scenarios();
