CREATE FUNCTION saga_define(name text, definition jsonb) RETURNS int
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_define IS 'Checks and stores a definition, and returns its version.';

CREATE FUNCTION saga_start(definition text, saga_id text, input jsonb DEFAULT '{}', meta jsonb DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_start IS 'Starts a saga in this transaction. Safe to repeat.';

CREATE FUNCTION saga_start_many(sagas jsonb) RETURNS SETOF saga_result
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 100;
COMMENT ON FUNCTION saga_start_many IS 'saga_start for each object of an array.';

CREATE FUNCTION saga_start_each(definition text, saga_ids text[], inputs jsonb[] DEFAULT NULL,
                                metas jsonb[] DEFAULT NULL)
RETURNS SETOF saga_result AS 'MODULE_PATHNAME' LANGUAGE c ROWS 100;
COMMENT ON FUNCTION saga_start_each IS 'saga_start for each id of an array, with the input and meta at the same position.';

CREATE FUNCTION saga_claim(queues text[], max_count int DEFAULT 1, worker text DEFAULT NULL)
RETURNS SETOF saga_command AS 'MODULE_PATHNAME' LANGUAGE c ROWS 100;
COMMENT ON FUNCTION saga_claim IS 'Leases due commands. Commit before calling the provider.';

CREATE FUNCTION saga_extend(saga_id text, command text, attempt bigint, lease interval) RETURNS timestamptz
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_extend IS 'Makes a running lease last longer, and returns its end. NULL if it is over: stop the work.';

CREATE FUNCTION saga_wait(queues text[], max_wait interval DEFAULT '1 second') RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_wait IS 'Sleeps until one of the queues may have work. A hint only.';

CREATE FUNCTION saga_advance(saga_id text, command text, outcome text, result jsonb DEFAULT NULL,
                             attempt bigint DEFAULT NULL, idempotency_key text DEFAULT NULL,
                             event_id text DEFAULT NULL, retry_after interval DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_advance IS 'Reports what is known of a command, and moves the saga on.';

CREATE FUNCTION saga_advance_many(reports jsonb) RETURNS SETOF saga_result
AS 'MODULE_PATHNAME' LANGUAGE c ROWS 100;
COMMENT ON FUNCTION saga_advance_many IS 'saga_advance for each object of an array.';

CREATE FUNCTION saga_exchange(queues text[], max_counts int[], worker text DEFAULT NULL,
                              saga_ids text[] DEFAULT NULL, commands text[] DEFAULT NULL,
                              outcomes text[] DEFAULT NULL, results jsonb[] DEFAULT NULL,
                              attempts bigint[] DEFAULT NULL, idempotency_keys text[] DEFAULT NULL,
                              event_ids text[] DEFAULT NULL, retry_afters text[] DEFAULT NULL)
RETURNS SETOF saga_exchange_row AS 'MODULE_PATHNAME' LANGUAGE c ROWS 100;
COMMENT ON FUNCTION saga_exchange IS 'Reports outcomes and then claims from each queue. Commit before calling the provider.';

CREATE FUNCTION saga_cancel(saga_id text, note text DEFAULT NULL, expected_version bigint DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_cancel IS 'Turns a saga back, unless it is past its pivot.';

CREATE FUNCTION saga_amend(saga_id text, patch jsonb, note text DEFAULT NULL, expected_version bigint DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_amend IS 'Changes a saga''s input by a JSON merge patch, unless a step has acted on what would change.';

CREATE FUNCTION saga_migrate(saga_id text, version int, note text, expected_version bigint DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_migrate IS 'Moves an unfinished saga to another version of its definition.';

CREATE FUNCTION saga_resolve(saga_id text, command text, resolution text, note text,
                             result jsonb DEFAULT NULL, expected_version bigint DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_resolve IS 'Settles a case: retry, succeeded, rejected or accept.';

CREATE FUNCTION saga_assign(saga_id text, owner text, note text DEFAULT NULL,
                            expected_version bigint DEFAULT NULL)
RETURNS saga_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_assign IS 'Names who looks after a saga and its cases; NULL for nobody.';

CREATE FUNCTION saga_reject(message text) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_reject IS 'Ends a function step as rejected, and takes back what it wrote.';

CREATE FUNCTION saga_sweep(max_count int DEFAULT 100) RETURNS int
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_sweep IS 'Handles due timers, leases and holds, and returns how many.';

CREATE PROCEDURE saga_sweep_loop(run_for interval)
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON PROCEDURE saga_sweep_loop IS 'Sweeps about once a second, committing as it goes.';
