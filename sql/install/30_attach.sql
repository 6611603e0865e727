-- An attachment has no row of ours. Its triggers are the record, so it follows its table
-- through a rename, a dump or a drop.
CREATE FUNCTION saga.attached_row() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_attached_row' LANGUAGE c;

CREATE FUNCTION saga.attached_statement() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_attached_statement' LANGUAGE c;

CREATE FUNCTION saga_attach(relation regclass, definition text, id_column name, state_column name DEFAULT NULL,
                            states jsonb DEFAULT NULL, id_prefix text DEFAULT '',
                            start_on_insert boolean DEFAULT false, on_write text DEFAULT 'refuse')
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_attach IS 'Ties a table''s rows to the sagas of a definition. A second call replaces the first.';

CREATE FUNCTION saga_detach(relation regclass, definition text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_detach IS 'Unties a table from a definition. Its rows and the sagas stay as they are.';
