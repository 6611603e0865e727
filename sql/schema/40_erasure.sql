-- Erased sagas that have had a case since. Any undo of theirs goes out without a payload, so its answer
-- needs a second look, even if it closes the case. saga_erase removes the row.
CREATE TABLE saga.reopened (saga_id text COLLATE "C" PRIMARY KEY);

CREATE FUNCTION saga.note_reopened() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_note_reopened' LANGUAGE c;

CREATE TRIGGER note_reopened AFTER INSERT ON saga.review_case
FOR EACH ROW EXECUTE FUNCTION saga.note_reopened();
