# saga_purge and saga_erase against a late success, which reopens a cancelled saga.
setup
{
    DO $$
    BEGIN
        PERFORM saga_define('retained', jsonb_build_object('steps', jsonb_build_array(
            jsonb_build_object('name', 'payment', 'queue', 'retained', 'undo', 'refund'))));
        PERFORM saga_start('retained', 'r-1', jsonb_build_object('amount', 45000));
        PERFORM saga_advance('r-1', 'payment', 'rejected');
    END $$;
}
teardown
{
    DROP EXTENSION saga_ext;
    CREATE EXTENSION saga_ext;
}

session webhook
setup          { BEGIN; }
step charge    { SELECT disposition, state FROM saga_advance('r-1', 'payment', 'succeeded'); }
step charged   { COMMIT; }

session cleaner
setup          { BEGIN; }
step snapshot  { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT state FROM saga_instances; }
step purge     { SELECT saga_purge('0'); }
step erase     { SELECT saga_erase('r-1'); }
step cleaned   { COMMIT; }
step refund    { SELECT command, payload FROM saga_claim(ARRAY['retained']); }

# A purge passes over a saga that is being reopened, or fails if it cannot see that.
permutation charge purge charged purge cleaned refund
permutation snapshot charge charged purge cleaned refund

# A report that waited for a purge is an error, and leaves no orphan.
permutation purge charge cleaned charged refund

# An erasure waits, and then refuses. One that came first leaves a refund to be made by effect_id.
permutation charge erase charged cleaned refund
permutation erase charge cleaned charged refund
