CREATE FUNCTION saga_activate(note text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_activate IS 'Lets a restored database act again, and gives its sagas the lost time back. False if it was active.';

CREATE FUNCTION saga_deactivate(note text) RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_deactivate IS 'Stops claims, sweeps and expiry until saga_activate. False if the database was already inactive.';

CREATE FUNCTION saga_is_active() RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_is_active IS 'False from a restore or saga_deactivate until saga_activate.';

CREATE FUNCTION saga_lost_times() RETURNS TABLE (since timestamptz, until timestamptz, had_installation boolean)
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 1;
COMMENT ON FUNCTION saga_lost_times IS 'For each restore, the last moment that the database remembered, and its activation.';

-- NULL while the database is active. A read-only transaction can notice a cause that no row has yet.
CREATE FUNCTION saga.inactive_cause() RETURNS text
AS 'MODULE_PATHNAME', 'saga_inactive_cause' LANGUAGE c;

CREATE VIEW saga.activation_problem (problem) AS
SELECT CASE saga.inactive_cause()
    WHEN 'dump' THEN 'The database is inactive, because it was restored from a dump.'
    WHEN 'copy' THEN 'The database is inactive, because it is a copy of another.'
    WHEN 'recovery' THEN 'The database is inactive, because it was recovered to over 5 minutes before it took over.'
    WHEN 'by_hand' THEN (SELECT format('The database is inactive, because %s called saga_deactivate().', min(noticed_by))
                         FROM saga.inactivity WHERE cause = 'by_hand' AND activated_at IS NULL) END;
