CREATE FUNCTION saga_reconcile(queue text, effects jsonb, as_of timestamptz)
RETURNS TABLE (effect_id text, saga_id text, finding text)
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_reconcile IS 'Compares a page of a provider''s listing with the sagas, and acts on the differences.';

-- A payment with no mark is an orphan only until a saga claims it, as one that is catching up does.
CREATE VIEW saga.standing_orphan AS
SELECT * FROM saga.orphan
WHERE stands AND (saga_id = effect_id AND
                  (SELECT true FROM saga.owner WHERE digest = sha256(convert_to(reference, 'UTF8')))) IS NOT TRUE;

CREATE VIEW saga_orphans AS
SELECT effect_id, queue, nullif(reference, '') AS reference, found_at, as_of
FROM saga.standing_orphan
WHERE is_listed AND dismissed_at IS NULL;

COMMENT ON VIEW saga_orphans IS 'Effects that stand at a provider, and that no saga has. One row for each reference.';
COMMENT ON COLUMN saga_orphans.effect_id IS 'What the provider has on it. It begins with the id of the saga that made it.';
COMMENT ON COLUMN saga_orphans.queue IS 'The queue whose listing showed it.';
COMMENT ON COLUMN saga_orphans.reference IS 'The provider''s own id for it, if the listing gave one.';
COMMENT ON COLUMN saga_orphans.found_at IS 'When it was first listed here.';
COMMENT ON COLUMN saga_orphans.as_of IS 'The time of the latest listing that showed it.';

CREATE VIEW saga_dismissals AS
SELECT effect_id, queue, nullif(reference, '') AS reference, dismissed_at, dismissed_by, note
FROM saga.orphan
WHERE dismissed_at IS NOT NULL;

COMMENT ON VIEW saga_dismissals IS 'The orphans that an operator has dismissed.';
COMMENT ON COLUMN saga_dismissals.effect_id IS 'As in saga_orphans.';
COMMENT ON COLUMN saga_dismissals.queue IS 'As in saga_orphans.';
COMMENT ON COLUMN saga_dismissals.reference IS 'As in saga_orphans.';
COMMENT ON COLUMN saga_dismissals.dismissed_at IS 'When saga_dismiss() was called.';
COMMENT ON COLUMN saga_dismissals.dismissed_by IS 'The role that called it.';
COMMENT ON COLUMN saga_dismissals.note IS 'What the operator wrote.';

CREATE FUNCTION saga_dismiss(effect_id text, note text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_dismiss IS 'Takes an orphan off the list for good. False if it was not listed.';

CREATE FUNCTION saga_reconcile_every(queue text, every interval) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_reconcile_every IS 'Tells saga_health how often a queue is reconciled, or with NULL that it is not.';

CREATE FUNCTION saga_reconcile_claim(queue text, every interval, lease interval DEFAULT '5 minutes')
RETURNS TABLE (run bigint, progress jsonb)
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION saga_reconcile_claim IS 'Leases a queue''s reconciliation to the caller, if it is due and nobody else has it.';

CREATE FUNCTION saga_reconcile_save(queue text, run bigint, progress jsonb, finished boolean DEFAULT false,
                                    lease interval DEFAULT '5 minutes') RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_reconcile_save IS 'Stores how far a run has got, and renews its lease. False if it is no longer the caller''s.';

CREATE FUNCTION saga_installation() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT replace(id::text, '-', '') FROM saga.installation ORDER BY created_at LIMIT 1
$$;
COMMENT ON FUNCTION saga_installation IS 'Tells this database, and copies of it, from others that use the same provider account.';

CREATE VIEW saga.reconciliation_problem (problem) AS
SELECT string_agg(CASE WHEN reconciled_at IS NULL THEN format('No reconciliation of queue "%s" has finished yet.', queue)
                       ELSE format('Queue "%s" was last reconciled %s ago.', queue, date_trunc('second', saga.now() - reconciled_at)) END,
                  ' ' ORDER BY queue)
FROM saga.reconciliation
WHERE greatest(reconciled_at, watched_since) + 2 * every + interval '5 minutes' < saga.now();

CREATE VIEW saga.orphan_problem (problem) AS
SELECT format('Effects that stand at a provider, and that no saga has: %s. The first is "%s".', count(DISTINCT effect_id), min(effect_id))
FROM saga_orphans
HAVING count(*) > 0;
