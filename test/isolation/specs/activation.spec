# The lost time is given back once, and every session learns of a change at its next call.

setup
{
    DO $$
    BEGIN
        PERFORM saga_define('errand', jsonb_build_object('deadline', '2 hours', 'steps', jsonb_build_array(
            jsonb_build_object('name', 'work', 'queue', 'errands', 'pivot', true))));
        SET LOCAL saga.time_shift = '-1 hour';
        PERFORM saga_start('errand', 'e1');
        PERFORM saga_deactivate('a snapshot');
    END $$;
}
teardown
{
    DROP EXTENSION saga_ext;
    CREATE EXTENSION saga_ext;
}

session first
step first_begin { BEGIN; }
step first_activate { SELECT saga_activate('first'); }
step first_commit { COMMIT; }
step first_rollback { ROLLBACK; }

session second
step second_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT saga_is_active(); }
step second_activate { SELECT saga_activate('second'); }
step second_claim { SELECT count(*) FROM saga_claim(ARRAY['errands']); }
step second_commit { COMMIT; }
step hours_left { SELECT round(extract(epoch FROM deadline - now()) / 3600) AS hours FROM saga_instances; }

permutation first_begin first_activate second_claim second_activate first_commit second_claim hours_left
permutation first_begin first_activate second_activate first_rollback second_claim hours_left
permutation second_snapshot first_activate second_activate second_commit hours_left
