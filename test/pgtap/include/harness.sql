-- The words that scenarios are written in. Most of them do something and assert what came of it.
--
--   payment#2        the second delivery of the command "payment" of the saga o1
--   payment.undo#3?  a delivery that is a lookup
--   o2/payment#1     one of another saga
--
-- A result reads "disposition state reason", and % in an expected one stands for anything.
-- The promises are checked after every call. When a scenario ends, a healthy provider answers
-- whatever is left, and its ledger must agree with each saga's ending.
SET client_min_messages = warning;
SET jit = off;

CREATE TABLE current_scenario (title text NOT NULL);
CREATE TABLE delivery (name text PRIMARY KEY, sent saga_command NOT NULL);
CREATE TABLE stocked (sku text COLLATE "C" PRIMARY KEY, quantity bigint NOT NULL);
CREATE TABLE breach (promise text NOT NULL);
CREATE TABLE harmless (step text NOT NULL); -- steps declared with "undo": null

\ir provider.sql
\ir promises.sql

-- The order saga, with its times stretched until the real clock cannot matter.
CREATE FUNCTION order_saga() RETURNS jsonb LANGUAGE sql RETURN '{
  "deadline": "30 hours",
  "steps": [
    {"name": "inventory", "hold": "$.input.items", "ttl": "10 hours", "state": "INVENTORY_HELD"},
    {"name": "payment", "queue": "payments", "action": "authorize", "lookup": "find_payment",
     "undo": "refund", "undo_lookup": "find_refund",
     "args": {"amount": "$.input.amount", "currency": "$.input.currency"},
     "timeout": "2 minutes", "state": "PAYMENT_AUTHORIZED",
     "retry": {"attempts": 3, "delay": "2 minutes"}, "undo_retry": {"attempts": 3, "delay": "2 minutes"}},
    {"name": "allocation", "confirm": "inventory", "on_lost": "compensate"},
    {"name": "shipping", "queue": "shipping", "action": "create", "lookup": "find_shipment", "pivot": true,
     "timeout": "2 minutes", "retry": {"attempts": 5, "delay": "2 minutes", "max_delay": "10 minutes"},
     "state": "SHIPPING_CREATED"},
    {"name": "receipt", "queue": "mail", "action": "send", "timeout": "2 minutes",
     "retry": {"attempts": 2, "delay": "2 minutes"}}
  ]}'::jsonb;

CREATE FUNCTION order_input() RETURNS jsonb LANGUAGE sql
RETURN '{"items": [{"sku": "SKU-A", "quantity": 1}], "amount": 45000, "currency": "KRW"}'::jsonb;

-- A definition with keys of one step replaced, or removed where the patch says null.
CREATE FUNCTION changed(step text, patch jsonb, definition jsonb = order_saga()) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_set(definition, '{steps}', jsonb_agg(
        CASE WHEN s ->> 'name' = step THEN jsonb_strip_nulls(s || patch) ELSE s END ORDER BY position))
    FROM jsonb_array_elements(definition -> 'steps') WITH ORDINALITY AS steps (s, position)
$$;

-- A queue step with an undo, no lookup and two attempts of each.
CREATE FUNCTION booking(name text, patch jsonb = '{}') RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('name', name) || '{"queue": "bookings", "undo": "cancel", "timeout": "2 minutes",
    "retry": {"attempts": 2, "delay": "2 minutes"}, "undo_retry": {"attempts": 2, "delay": "2 minutes"}}' || patch;

CREATE FUNCTION steps(VARIADIC list jsonb[]) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('deadline', '30 hours', 'steps', to_jsonb(list));

-- Assertions

CREATE FUNCTION titled(what text) RETURNS text LANGUAGE sql
RETURN (SELECT title FROM current_scenario) || ': ' || replace(what, '#', ' no. ');

CREATE FUNCTION expect(got anycompatible, expected anycompatible, what text) RETURNS text LANGUAGE sql
AS $$ SELECT is(got, expected, titled(what)) $$;

CREATE FUNCTION expect_true(condition boolean, what text) RETURNS text LANGUAGE sql
AS $$ SELECT ok(condition, titled(what)) $$;

CREATE FUNCTION refuses(statement text, code char(5), what text) RETURNS text LANGUAGE sql
AS $$ SELECT throws_ok(statement, code, NULL, titled(what)) $$;

CREATE FUNCTION observed(got text, expected text, what text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO breach SELECT broken_promises() || ', after ' || what;
    RETURN expect(got, CASE WHEN got LIKE replace(expected, '_', '\_') THEN got ELSE expected END,
                  what || ' -> ' || coalesce(nullif(expected, ''), 'nothing'));
END $$;

CREATE FUNCTION version_of(id text = 'o1') RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT version FROM saga_instances WHERE saga_id = id);
END $$;

CREATE FUNCTION resulted(result saga_result, version_before bigint, expected text, what text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF result.version <> version_of(result.saga_id)
       OR (result.disposition = 'applied' AND result.version <= version_before)
       OR (result.disposition IN ('duplicate', 'stale', 'version_conflict') AND result.version <> version_before) THEN
        INSERT INTO breach VALUES (format('%s took version %s to %s', what, version_before, result));
    END IF;
    RETURN observed(concat_ws(' ', result.disposition, result.state, result.reason), expected, what);
END $$;

CREATE FUNCTION state_is(expected text, id text = 'o1') RETURNS text LANGUAGE sql AS $$
    SELECT observed((SELECT concat_ws(' ', state, reason) FROM saga_instances WHERE saga_id = id), expected, id)
$$;

-- available/reserved/confirmed
CREATE FUNCTION stock_is(expected text, of_sku text = 'SKU-A') RETURNS text LANGUAGE sql AS $$
    SELECT observed((SELECT concat_ws('/', available, reserved, confirmed) FROM saga_stock WHERE sku = of_sku),
                    expected, 'stock of ' || of_sku)
$$;

CREATE FUNCTION ledger_is(expected text, id text = 'o1') RETURNS text LANGUAGE sql AS $$
    SELECT expect(coalesce(string_agg(concat(step, CASE WHEN undo THEN '.undo' END,
                                             CASE WHEN reversed THEN '(reversed)' END), ' ' ORDER BY entry), ''),
                  expected, format('the ledger of %s is "%s"', id, expected))
    FROM provider.ledger WHERE saga_id = id
$$;

-- kind:command, in alphabetical order, and a closed case in parentheses.
CREATE FUNCTION cases_are(expected text, id text = 'o1') RETURNS text LANGUAGE sql AS $$
    SELECT observed(coalesce(string_agg(format(CASE WHEN closed_at IS NULL THEN '%s:%s' ELSE '(%s:%s)' END,
                                               kind, command), ' ' ORDER BY kind, command, closed_at), ''),
                    expected, 'cases')
    FROM saga_cases WHERE saga_id = id
$$;

-- The application and the operator

CREATE FUNCTION restock(of_sku text, added bigint) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM saga_restock(of_sku, added);
    INSERT INTO stocked VALUES (of_sku, added) ON CONFLICT (sku) DO UPDATE SET quantity = stocked.quantity + added;
END $$;

CREATE FUNCTION starts(expected text, id text = 'o1', input jsonb = order_input()) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := version_of(id);
BEGIN
    RETURN resulted(saga_start('flow', id, input), before, expected, 'start ' || id);
END $$;

CREATE FUNCTION cancels(expected text, expected_version bigint = NULL, id text = 'o1')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := version_of(id);
BEGIN
    RETURN resulted(saga_cancel(id, 'changed my mind', expected_version), before, expected, 'cancel');
END $$;

CREATE FUNCTION resolves(command text, resolution text, expected text, result jsonb = NULL,
                         expected_version bigint = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := version_of();
BEGIN
    RETURN resulted(saga_resolve('o1', command, resolution, 'asked the provider', result, expected_version),
                    before, expected, format('resolve %s as %s', command, resolution));
END $$;

CREATE FUNCTION cannot_resolve(command text, resolution text) RETURNS text LANGUAGE sql
RETURN refuses(format($$SELECT saga_resolve('o1', %L, %L, 'a note')$$, command, resolution), 'SG007',
               format('%s cannot be resolved as %s', command, resolution));

-- The worker

CREATE FUNCTION sent(delivery_name text) RETURNS saga_command LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_delivery delivery;
BEGIN
    SELECT * INTO STRICT found_delivery FROM delivery WHERE name = rtrim(delivery_name, '?');
    RETURN found_delivery.sent;
END $$;

CREATE FUNCTION key_of(delivery_name text) RETURNS text LANGUAGE sql STABLE
RETURN (sent(delivery_name)).idempotency_key;

CREATE FUNCTION claim_all() RETURNS SETOF text LANGUAGE sql AS $$
    INSERT INTO delivery
    SELECT concat(nullif(c.saga_id, 'o1') || '/', c.command, '#', c.attempt), c
    FROM saga_claim('{payments,shipping,mail,bookings}', 100, 'tester') c
    RETURNING name || CASE WHEN (sent).mode = 'lookup' THEN '?' ELSE '' END
$$;

-- Claims everything that is due.
CREATE FUNCTION claims(expected text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    got text := (SELECT coalesce(string_agg(name, ' ' ORDER BY name), '') FROM claim_all() name);
BEGIN
    RETURN observed(got, expected, 'claim');
END $$;

-- The request reaches the provider, and its reply is not reported.
CREATE FUNCTION provider_receives(delivery_name text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM provider.handle(sent(delivery_name));
END $$;

-- The provider takes an effect back.
CREATE FUNCTION provider_reverses(delivery_name text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    UPDATE provider.ledger SET reversed = true WHERE idempotency_key = key_of(delivery_name);
END $$;

-- Reports an outcome for a delivery, with its attempt and key.
CREATE FUNCTION reports(delivery_name text, outcome text, expected text, result jsonb = NULL,
                        event_id text = NULL, retry_after interval = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    c saga_command := sent(delivery_name);
    before bigint := version_of(c.saga_id);
BEGIN
    RETURN resulted(saga_advance(c.saga_id, c.command, outcome, result, c.attempt, c.idempotency_key, event_id,
                                 retry_after), before, expected, delivery_name || ' ' || outcome);
END $$;

-- The request reaches the provider, and its reply is reported.
CREATE FUNCTION answers(delivery_name text, expected text) RETURNS text LANGUAGE sql
RETURN reports(delivery_name, provider.handle(sent(delivery_name)), expected,
               jsonb_build_object('reply_to', delivery_name));

-- Reports an outcome that names no attempt, as a webhook does.
CREATE FUNCTION notifies(command text, outcome text, expected text, result jsonb = NULL, event_id text = NULL,
                         key text = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := version_of();
BEGIN
    RETURN resulted(saga_advance('o1', command, outcome, result, NULL, key, event_id), before, expected,
                    format('webhook %s %s', command, outcome));
END $$;

-- Claims one delivery and has the provider answer it, or reports the given outcome instead.
CREATE FUNCTION claims_and_answers(delivery_name text, expected text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEXT claims(delivery_name);
    RETURN NEXT answers(delivery_name, expected);
END $$;

CREATE FUNCTION claims_and_reports(delivery_name text, outcome text, expected text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEXT claims(delivery_name);
    RETURN NEXT reports(delivery_name, outcome, expected);
END $$;

-- Has the provider answer all that is due, and returns whether there was anything.
CREATE FUNCTION work_round() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    names text[] := ARRAY(SELECT claim_all());
BEGIN
    PERFORM saga_advance(c.saga_id, c.command, provider.handle(c), NULL, c.attempt, c.idempotency_key)
    FROM unnest(names) name, sent(name) c;
    RETURN names <> '{}';
END $$;

-- Starts o1 and lets all succeed until the command is on offer; with NULL, to the end.
CREATE FUNCTION reaches(wanted text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM saga_start('flow', 'o1', order_input());
    WHILE NOT EXISTS (SELECT FROM saga_outbox WHERE saga_id = 'o1' AND command = wanted) LOOP
        CONTINUE WHEN work_round();
        ASSERT wanted IS NULL, titled('never reached ' || wanted);
        EXIT;
    END LOOP;
END $$;

-- Time

CREATE FUNCTION shifted_now() RETURNS timestamptz LANGUAGE sql
RETURN clock_timestamp() + current_setting('saga.time_shift')::interval;

CREATE FUNCTION time_passes_unswept(duration interval) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('saga.time_shift', (current_setting('saga.time_shift')::interval + duration)::text, false);
END $$;

CREATE FUNCTION time_passes(duration interval) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM time_passes_unswept(duration);
    FOR round IN 1..20 LOOP
        IF saga_sweep() = 0 THEN RETURN; END IF;
    END LOOP;
    INSERT INTO breach VALUES ('the sweep never runs out of work');
END $$;

CREATE FUNCTION due_in(wanted text) RETURNS interval LANGUAGE sql
RETURN (SELECT due_at - shifted_now() FROM saga_outbox WHERE saga_id = 'o1' AND command = wanted);

-- Scenarios

CREATE FUNCTION end_scenario() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM current_scenario) THEN RETURN; END IF;
    FOR round IN 1..40 LOOP
        EXIT WHEN NOT EXISTS (SELECT FROM saga_instances WHERE status IN ('RUNNING', 'COMPENSATING'))
              AND NOT EXISTS (SELECT FROM saga_outbox);
        IF NOT work_round() THEN PERFORM time_passes(interval '5 minutes' * least(2 ^ round, 1000)); END IF;
    END LOOP;
    RETURN NEXT expect(ARRAY(TABLE breach UNION ALL SELECT broken_promises() UNION ALL SELECT broken_endings()),
                       '{}'::text[], 'the promises held throughout');
END $$;

-- Ends the last scenario and empties the database. Then defines "flow", and stocks one unit of SKU-A.
CREATE FUNCTION scenario(title text, definition jsonb = order_saga()) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    emptied regclass;
BEGIN
    RETURN QUERY SELECT end_scenario();
    SET LOCAL session_replication_role = replica; -- past the guard triggers
    FOR emptied IN
        SELECT oid FROM pg_class
        WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('saga', 'provider', 'public')
          AND oid NOT IN ('saga.definition'::regclass, 'saga.step'::regclass)
    LOOP
        EXECUTE format('DELETE FROM %s', emptied);
    END LOOP;
    SET LOCAL session_replication_role = origin;

    INSERT INTO current_scenario VALUES (title);
    INSERT INTO harmless SELECT jsonb_path_query(definition, '$.steps[*] ? (@.undo == null).name') #>> '{}';
    PERFORM set_config('saga.time_shift', '0', false);
    PERFORM saga_define('flow', definition), restock('SKU-A', 1);
END $$;

CREATE FUNCTION end_scenarios() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT end_scenario() UNION ALL SELECT finish()
$$;
