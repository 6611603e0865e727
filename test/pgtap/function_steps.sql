-- Function steps: what their answers mean, whose rights they have, and what they may not do.
\ir include/harness.sql
SELECT plan(116);

CREATE ROLE author;
CREATE ROLE clerk;
SELECT FROM saga_grant('author', 'admin'), saga_grant('author', 'app') a, saga_grant('clerk', 'app') b;
CREATE SCHEMA shop AUTHORIZATION author;
CREATE TABLE secret (value text);
CREATE TABLE behaviour (command text, statement text);
CREATE TABLE call (number int GENERATED ALWAYS AS IDENTITY, command jsonb, role text DEFAULT current_user);
GRANT ALL ON behaviour, call TO author;

-- Logs its call, then runs whatever statement the scenario has set for the command.
CREATE FUNCTION shop.act(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.call (command) VALUES (command);
    EXECUTE coalesce((SELECT statement FROM public.behaviour b WHERE b.command = act.command ->> 'command'), 'SELECT');
    RETURN '{"discount": 10}';
END $$;

CREATE FUNCTION calls_are(expected text) RETURNS text LANGUAGE sql
RETURN expect((SELECT coalesce(string_agg(command ->> 'command', ' ' ORDER BY number), '') FROM call), expected,
              format('the calls that stand are "%s"', expected));

CREATE FUNCTION coupon_saga() RETURNS jsonb LANGUAGE sql RETURN steps(
    booking('flight'),
    '{"name": "coupon", "function": "shop.act", "undo": "shop.act", "args": {"amount": "$.input.amount"}, "state": "DISCOUNTED",
      "retry": {"attempts": 2, "delay": "2 minutes"}, "undo_retry": {"attempts": 2, "delay": "2 minutes"}}',
    booking('hotel', '{"args": "$.results.coupon"}'));

-- Defines the coupon saga as "author", with a statement for its function to run.
CREATE FUNCTION coupon_scenario(title text, statement text = NULL, command text = 'coupon')
RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT scenario(title);
    INSERT INTO behaviour VALUES (command, statement);
    SET LOCAL ROLE author;
    PERFORM saga_define('flow', coupon_saga());
    RESET ROLE;
    PERFORM reaches('flight');
END $$;

CREATE FUNCTION error_mentions(pattern text) RETURNS text LANGUAGE sql
RETURN expect_true(EXISTS (SELECT FROM saga_data WHERE data::text ~ pattern), 'the error is kept: ' || pattern);

SELECT coupon_scenario('returning is success');
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');
SELECT expect_true(command @> '{"saga_id": "o1", "step": "coupon", "undo": false, "attempt": 1, "payload": {"amount": 45000}}'
                   AND command ?& '{effect_id,idempotency_key}', 'it gets the command') FROM call;
SELECT claims_and_reports('hotel#1', 'rejected', 'applied COMPENSATING hotel_rejected');
SELECT expect((sent('hotel#1')).payload, '{"discount": 10}', 'its result is there for later steps');
SELECT calls_are('coupon coupon.undo');
SELECT expect_true(command @> '{"payload": {"amount": 45000}, "result": {"discount": 10}}', 'and for its undo')
FROM call WHERE command @> '{"undo": true}';
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED hotel_rejected');
SELECT calls_are('coupon coupon.undo');

SELECT coupon_scenario('saga_reject refuses', $$SELECT public.saga_reject('coupon is used up')$$);
SELECT claims_and_answers('flight#1', 'applied COMPENSATING coupon_rejected');
SELECT calls_are('');
SELECT error_mentions('coupon is used up');

SELECT coupon_scenario('any other error is retried by the sweep', 'SELECT 1 / 0');
SELECT claims_and_answers('flight#1', 'applied COUPON_PENDING');
SELECT calls_are('');
SELECT error_mentions('division by zero');
SELECT claims('');
DELETE FROM behaviour;
SELECT time_passes('6 minutes');
SELECT state_is('DISCOUNTED');
SELECT calls_are('coupon');

SELECT coupon_scenario('errors use up the attempts', 'SELECT 1 / 0');
SELECT claims_and_answers('flight#1', 'applied COUPON_PENDING');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED coupon_failed');
SELECT calls_are('');

SELECT coupon_scenario('a cancel between two attempts', 'SELECT 1 / 0');
SELECT claims_and_answers('flight#1', 'applied COUPON_PENDING');
SELECT cancels('applied COMPENSATING cancelled');
DELETE FROM behaviour;
SELECT time_passes('6 minutes');
SELECT claims_and_answers('flight.undo#1', 'applied CANCELLED cancelled');
SELECT calls_are('');

SELECT coupon_scenario('an undo that keeps failing', 'SELECT 1 / 0', 'coupon.undo');
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');
SELECT cancels('applied COMPENSATING cancelled');
SELECT claims('');
SELECT time_passes('6 minutes');
SELECT claims_and_answers('flight.undo#1', 'applied NEEDS_REVIEW cancelled');
SELECT cases_are('undo_failed:coupon.undo');
DELETE FROM behaviour;
SELECT resolves('coupon.undo', 'retry', 'applied CANCELLED cancelled');
SELECT calls_are('coupon coupon.undo');

SELECT coupon_scenario('some errors are the caller''s');
SELECT claims('flight#1');
CREATE FUNCTION raising(code text) RETURNS text LANGUAGE sql
RETURN format('DO $do$ BEGIN RAISE SQLSTATE %L; END $do$', code);
CREATE FUNCTION cancel_myself() RETURNS void LANGUAGE sql SECURITY DEFINER
AS $$ SELECT pg_cancel_backend(pg_backend_pid()); SELECT pg_sleep(60) $$;
CREATE FUNCTION passed_on(failing text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    UPDATE behaviour SET statement = failing;
    PERFORM saga_advance('o1', 'flight', 'succeeded');
    RETURN 'nothing';
EXCEPTION WHEN query_canceled OR transaction_rollback THEN
    RETURN sqlstate;
END $$;
SELECT expect(passed_on(raising(code)), code, code) FROM unnest('{40P01,40001}'::text[]) code;
SELECT expect(passed_on('SELECT public.cancel_myself()'), '57014', 'a cancellation');
SELECT state_is('ACCEPTED');

SELECT coupon_scenario('a lock timeout is the function''s own', raising('55P03'));
SELECT claims_and_answers('flight#1', 'applied COUPON_PENDING');
SELECT coupon_scenario('so is a foreign server''s timeout', raising('57014'));
SELECT claims_and_answers('flight#1', 'applied COUPON_PENDING');

SELECT coupon_scenario('it runs as the role that defined the saga, whoever reaches it');
SET ROLE clerk;
SELECT FROM saga_start('flow', 'o2', order_input());
RESET ROLE;
SELECT FROM saga_grant('clerk', 'worker');
SET ROLE clerk;
SELECT FROM saga_advance('o2', 'flight', 'succeeded');
RESET ROLE;
SELECT FROM saga_advance('o1', 'flight', 'succeeded');
SELECT expect(array_agg(role), '{author,author}', 'roles') FROM call;

-- Each of these must fail, and count as a failed attempt.
CREATE FUNCTION forbids(statement text, pattern text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT coupon_scenario('it cannot run ' || statement, statement);
    RETURN QUERY SELECT claims_and_answers('flight#1', 'applied COUPON_PENDING');
    RETURN NEXT error_mentions(pattern);
END $$;
SELECT forbids('TABLE public.secret', 'permission denied');
SELECT forbids('TABLE saga.history', 'permission denied');
SELECT forbids('RESET ROLE', 'cannot set parameter');
SELECT forbids('SET SESSION AUTHORIZATION DEFAULT', 'cannot set parameter');
SELECT forbids($$SELECT public.saga_cancel('o1')$$, 'SG010');
SELECT forbids($$SELECT public.saga_advance('o1', 'coupon', 'succeeded')$$, 'SG010');

SELECT coupon_scenario('its settings do not outlive it', $$SET search_path = shop$$);
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');
SELECT expect(current_setting('search_path'), '"$user", public', 'search_path');

SELECT coupon_scenario('it may start another saga', $$SELECT public.saga_start('flow', 'o2', '{"amount": 1}')$$);
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');
SELECT claims('hotel#1 o2/flight#1');
DELETE FROM behaviour;

SELECT coupon_scenario('the right to execute it is checked at each call');
REVOKE EXECUTE ON FUNCTION shop.act FROM PUBLIC;
SELECT claims_and_answers('flight#1', 'applied %');
SELECT calls_are('');
GRANT EXECUTE ON FUNCTION shop.act TO PUBLIC;

SELECT coupon_scenario('a function that was renamed opens a case');
ALTER FUNCTION shop.act RENAME TO gone;
SELECT claims_and_answers('flight#1', 'applied NEEDS_REVIEW%');
SELECT cases_are('error:coupon');
ALTER FUNCTION shop.gone RENAME TO act;
SELECT resolves('coupon', 'retry', 'applied DISCOUNTED');

SELECT coupon_scenario('a role that was renamed does not');
ALTER ROLE author RENAME TO former_author;
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');
SELECT calls_are('coupon');
ALTER ROLE former_author RENAME TO author;

SELECT coupon_scenario('a deferred constraint fails the whole commit', 'INSERT INTO shop.once VALUES (1), (1)');
CREATE TABLE shop.once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
GRANT INSERT ON shop.once TO author;
SELECT refuses($$SELECT saga_advance('o1', 'flight', 'succeeded'); SET CONSTRAINTS ALL IMMEDIATE$$, '23505', 'the report');
DELETE FROM behaviour;
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');

SELECT coupon_scenario('an undo that was dropped opens a case');
SELECT claims_and_answers('flight#1', 'applied DISCOUNTED');
DROP FUNCTION shop.act;
SELECT cancels('applied %');
SELECT cases_are('%:coupon.undo');

SELECT end_scenarios();
