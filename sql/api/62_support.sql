CREATE FUNCTION saga_summary(saga_id text)
RETURNS TABLE (step text, effect text, payload_version bigint, result_version bigint)
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 5;
COMMENT ON FUNCTION saga_summary IS 'Says of each step whether its effect stands, is in doubt, was undone or was written off.';

CREATE FUNCTION saga_choices(saga_id text)
RETURNS TABLE (command text, choice text, works boolean, effect text, turns_back boolean, refusal text)
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 7;
COMMENT ON FUNCTION saga_choices IS 'Says what a cancel, an amendment, a migration and each resolution would do now. Changes nothing.';

CREATE FUNCTION saga_note(saga_id text, note text) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_note IS 'Adds a note to a saga''s history, and returns the saga''s new version.';
