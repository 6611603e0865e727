-- Whoever adds a partition to an attached table copies its triggers, which takes this right.
-- Nobody else can name the functions, since their schema is private.
GRANT EXECUTE ON FUNCTION saga.attached_row(), saga.attached_statement() TO PUBLIC;
