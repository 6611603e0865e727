-- A late success reopens an erased saga. Whatever its undo makes of the empty payload, somebody is told.
\ir include/business.sql
SELECT define_purchase();

CREATE FUNCTION alert() RETURNS text
RETURN (SELECT detail FROM saga_health WHERE check_name = 'erased' AND NOT ok);

CREATE FUNCTION charge_after_erasure(id text) RETURNS text LANGUAGE sql AS $$
    SELECT saga_start('purchase', id, '{"amount": 5}'), answer('payments', 'rejected'), saga_erase(id);
    SELECT (saga_advance(id, 'payment', 'succeeded', '{"name": "Lee"}')).state;
$$;

SELECT saga_start('purchase', 'kept', '{"amount": 5}'), answer('payments', 'rejected'),
       report('kept', 'payment', 'succeeded'), answer('payments', 'succeeded');
SELECT is(alert(), NULL, 'a late success of a saga that has its data is no matter for this check');
SELECT saga_erase('kept');
SELECT is(alert(), NULL, 'nor is an erasure after it');

SELECT is(charge_after_erasure('trusting'), 'COMPENSATING', 'a late charge reopens an erased saga');
SELECT alike(alert(), '%: 1. The first is "trusting".%', 'which is reported at once');
SELECT is(answer('payments', 'succeeded'), 'refund CANCELLED', 'an undo may claim success without knowing the amount');
SELECT alike(alert(), '%"trusting"%saga_erase%', 'so the report outlasts the saga');
SELECT is(saga_purge('0'), 1, 'a purge takes only the other saga');
SELECT is(saga_erase('trusting'), true, 'until it is erased again');
SELECT is(alert(), NULL, 'which ends the report');
SELECT is_empty('TABLE saga_data', 'and removes what the late success brought');

SELECT charge_after_erasure('refusing');
SELECT is(answer('payments', 'rejected'), 'refund NEEDS_REVIEW', 'an undo that needs its payload waits for a person');
SELECT charge_after_erasure('searching');
SELECT is(answer('payments', 'absent'), 'refund NEEDS_REVIEW', 'so does one that finds nothing without it');
SELECT alike(alert(), '%: 2. The first is "refusing".%', 'and both are reported');

SELECT * FROM finish();
