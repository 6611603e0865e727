-- A family is backed up after each round of its work, goes on, and is restored. It must end as the provider's ledger has it.
\ir include/harness.sql
SELECT * FROM no_plan();

CREATE FUNCTION undoable(name text) RETURNS jsonb RETURN booking(name, '{"lookup": "find", "undo_lookup": "find_undo"}');
CREATE FUNCTION final(name text) RETURNS jsonb
RETURN (booking(name) - '{undo,undo_retry}'::text[]) || '{"lookup": "find", "pivot": true}';

SELECT FROM saga_define('room', steps(undoable('book'))) room, saga_define('parcel', steps(final('label'))) parcel,
            saga_define('ups', steps(final('ups'))) ups, saga_define('dhl', steps(final('dhl'))) dhl;

CREATE FUNCTION cart() RETURNS jsonb
RETURN steps(undoable('auth'), '{"name": "parcels", "saga": "parcel", "each": "$.input.list", "require": "any", "pivot": true}');
CREATE FUNCTION carriers() RETURNS jsonb RETURN steps(undoable('auth'), '{"name": "shipping", "saga": ["ups", "dhl"], "pivot": true}');
CREATE FUNCTION trip() RETURNS jsonb
RETURN steps(undoable('auth'), '{"name": "rooms", "saga": "room", "each": "$.input.list"}', final('ticket'));

CREATE SCHEMA backup;
CREATE VIEW backup.source AS
SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = 'saga'::regnamespace AND relname NOT IN ('definition', 'step');
SELECT format('CREATE TABLE backup.%1$I (LIKE saga.%1$I)', relname) FROM backup.source \gexec

CREATE PROCEDURE copy_tables(source text, target text) LANGUAGE plpgsql SET session_replication_role = replica AS $$
DECLARE
    name text;
BEGIN
    FOR name IN TABLE backup.source LOOP
        EXECUTE format('DELETE FROM %2$I.%3$I; INSERT INTO %2$I.%3$I TABLE %1$I.%3$I', source, target, name);
    END LOOP;
END $$;

-- Has the provider answer all that is due. It refuses to execute these steps, and remembers that.
CREATE FUNCTION serve(refused text[] = '{}') RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    claimed saga_command[] := ARRAY(SELECT c FROM saga_claim('{bookings}', 100) c);
BEGIN
    INSERT INTO provider.refusal SELECT idempotency_key FROM unnest(claimed) WHERE command = ANY (refused);
    PERFORM saga_advance(c.saga_id, c.command, provider.handle(c), NULL, c.attempt, c.idempotency_key) FROM unnest(claimed) c;
    RETURN cardinality(claimed) > 0;
END $$;

CREATE PROCEDURE work(refused text[] = '{}') LANGUAGE plpgsql AS $$
BEGIN
    FOR round IN 1..30 LOOP
        CONTINUE WHEN saga_sweep() > 0 OR serve(refused);
        EXIT WHEN NOT EXISTS (SELECT FROM saga_outbox);
        PERFORM time_passes('5 minutes');
    END LOOP;
END $$;

CREATE FUNCTION ledger() RETURNS text
RETURN (SELECT string_agg(step || CASE WHEN undo THEN '.undo' ELSE '' END, ' ' ORDER BY step, undo) FROM provider.ledger);

-- The backup is taken after that many rounds of work. Returns whether the family was unfinished then.
CREATE FUNCTION lose_time(rounds int, refused text[], cancel_round int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was_unfinished boolean;
BEGIN
    PERFORM saga_start('flow', 'o1', '{"list": [{}, {}]}');
    FOR round IN 0..8 LOOP
        IF round = rounds THEN
            CALL copy_tables('saga', 'backup');
            was_unfinished := EXISTS (SELECT FROM saga_instances WHERE NOT finished);
        END IF;
        PERFORM saga_cancel('o1') WHERE round = cancel_round;
        PERFORM serve(refused);
    END LOOP;
    CALL copy_tables('backup', 'saga');
    PERFORM saga_deactivate('a snapshot'), time_passes('40 hours');
    RETURN was_unfinished;
END $$;

-- In the lost time the provider refused those steps, or the buyer cancelled before that round.
CREATE FUNCTION restores(title text, definition jsonb, ending text, expected_ledger text,
                         refused text[] = '{}', cancel_round int = NULL) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    regrets boolean;
    was_unfinished boolean;
BEGIN
    FOR rounds IN 0..8 LOOP
        FOREACH regrets IN ARRAY '{false,true}'::boolean[] LOOP
            RETURN QUERY SELECT scenario(format('%s, backup after round %s%s', title, rounds,
                                                CASE WHEN regrets THEN ', cancelled after the restore' END), definition);
            was_unfinished := lose_time(rounds, refused, cancel_round);
            PERFORM saga_cancel('o1') WHERE regrets;
            PERFORM saga_activate('reconciled');
            CALL work();
            -- An operator confirms each undo that was found, and that no child has an effect.
            FOR pass IN 1..3 LOOP
                PERFORM saga_resolve(c.saga_id, c.command, 'rejected', 'it does not stand')
                FROM saga_cases c JOIN saga_steps s ON (s.saga_id, s.step) = (c.saga_id, c.command)
                WHERE c.closed_at IS NULL AND (c.kind, s.kind) IN (('conflict', 'queue'), ('outcome_unknown', 'saga'))
                  AND NOT EXISTS (SELECT FROM provider.ledger l WHERE provider.standing(l.saga_id, l.step) > 0
                                  AND (l.effect_id = s.effect_id OR l.saga_id ^@ (c.saga_id || '~>' || c.command)));
                CALL work();
            END LOOP;
            RETURN NEXT expect(ledger(), expected_ledger, 'the ledger has gained nothing');
            RETURN NEXT expect((SELECT status FROM saga_instances WHERE saga_id = 'o1'), ending, 'the parent is ' || ending);
            RETURN NEXT expect(ARRAY(
                SELECT format('%s is %s, and %s stands %s times', saga_id, i.status, step, standing)
                FROM saga_instances i JOIN saga_steps s USING (saga_id), provider.standing(saga_id, step) standing
                WHERE s.kind = 'queue' AND (NOT i.finished OR standing <> (i.status = 'COMPLETED')::int)
                UNION ALL
                SELECT format('%s has a case %s on %s', saga_id, kind, command) FROM saga_cases
                WHERE closed_at IS NULL AND kind <> 'cancel_too_late'), '{}', 'each member agrees with it');
        END LOOP;
        EXIT WHEN NOT was_unfinished;
    END LOOP;
END $$;

SELECT restores('parcels have shipped', cart(), 'COMPLETED', 'auth label label');
SELECT restores('parcels were cancelled', cart(), 'CANCELLED', 'auth auth.undo', cancel_round => 1);
SELECT restores('the first alternative has shipped', carriers(), 'COMPLETED', 'auth ups');
SELECT restores('the second alternative has shipped', carriers(), 'COMPLETED', 'auth dhl', '{ups}');
SELECT restores('no alternative has shipped', carriers(), 'CANCELLED', 'auth auth.undo', '{ups,dhl}');
SELECT restores('rooms stood by, and the ticket was bought', trip(), 'COMPLETED', 'auth book book ticket');
SELECT restores('rooms stood by, and the ticket was refused', trip(), 'CANCELLED', 'auth auth.undo book book book.undo book.undo', '{ticket}');
SELECT restores('rooms stood by, and the buyer cancelled', trip(), 'CANCELLED', 'auth auth.undo book book book.undo book.undo', cancel_round => 2);

CREATE FUNCTION findings(stands boolean) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(concat_ws(' ', saga_id, finding), ', ') FROM saga_reconcile('bookings', (
        SELECT jsonb_agg(jsonb_build_object('effect_id', effect_id, 'stands', stands) ORDER BY saga_id)
        FROM provider.ledger WHERE step = 'book' AND NOT undo), shifted_now())
$$;

SELECT scenario('reconciling children that stand by', trip());
SELECT FROM lose_time(2, '{}', 2);
SELECT expect(findings(false), 'o1~>rooms.0 taken_back, o1~>rooms.1 taken_back', 'their undos are found');
SELECT FROM saga_activate('reconciled');
CALL work();
SELECT expect(provider.standing('o1', 'ticket'), 0::bigint, 'and no ticket is bought');
SELECT cases_are('conflict:book', 'o1~>rooms.0');

SELECT scenario('reconciling children that the backup lacks', trip());
SELECT FROM lose_time(0, '{}', NULL);
SELECT expect(findings(true), 'orphan, orphan', 'their effects are orphans at first');
SELECT FROM saga_activate('reconciled');
CALL work();
SELECT expect(findings(true), 'o1~>rooms.0 agrees, o1~>rooms.1 agrees', 'until they have been started again');
SELECT expect(count(*), 0::bigint, 'which takes them off the list') FROM saga_orphans;

SELECT end_scenarios();
