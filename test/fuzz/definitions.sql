-- Mutation fuzzing of saga_define, and a short run of each definition that it takes.
--
--   scripts/with-server psql -v seed=1 -v seconds=300 -f test/fuzz/definitions.sql
--
-- It stops at the first error that a definition should not be able to cause, and shows that definition.
\set ON_ERROR_STOP on
\set QUIET on
CREATE EXTENSION saga_ext;
CREATE FUNCTION act(command jsonb) RETURNS jsonb LANGUAGE sql RETURN command -> 'payload';

CREATE TABLE corpus (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, definition jsonb);
INSERT INTO corpus (definition) VALUES ('{"deadline": "1 day", "on_undo_failure": "stop", "publish": "p", "dead_letter": "d",
  "messages": {"en": {"processing": "Wait."}}, "steps": [
    {"name": "h", "hold": "$.input.items", "ttl": "1 hour", "state": "HELD", "stale_after": "1 hour"},
    {"name": "p", "parallel": [{"name": "w", "wait": "1 minute"}, {"name": "s", "sleep": "1 s"},
        {"name": "f", "function": "public.act", "undo": "public.act", "args": ["$.id", {"a": "lax $.input.a"}]}]},
    {"name": "q", "queue": "q", "action": "a", "lookup": "l", "undo": "u", "undo_lookup": "ul", "timeout": "1 minute",
     "retry": {"attempts": 2, "delay": "1 s", "max_delay": "1 minute"}, "undo_retry": {"attempts": 1},
     "pending_for": "1 day", "review_after": "1 day", "when": "$.input.amount > 1", "args": "$.results"},
    {"name": "c", "confirm": "h", "on_lost": "rehold"},
    {"name": "ship", "queue": "q", "pivot": true}, {"name": "mail", "function": "public.act"}]}'),
  ('{"steps": [{"name": "a", "queue": "q", "undo": null}]}');

CREATE FUNCTION below(bound int) RETURNS int LANGUAGE sql RETURN floor(random() * bound);

CREATE FUNCTION odd_value() RETURNS jsonb LANGUAGE sql RETURN '[null, true, false, 0, -1, 1.5, 2147483648, 1e400, "", [], {},
    [[]], [{}], "q", "h", "a", "$", "lax $", "strict $", "$.**", "$var", "$.input.items[*]", "$.input.amount / 0", "$ ? (@ like_regex \"(\")",
    "$.id.datetime()", "$.input.keyvalue()", "1 ms", "5 years", "-1 s", "infinity", "P1D", "178000000 years", "1 month -30 days",
    "pg_catalog.jsonb_strip_nulls", "pg_catalog.to_jsonb", "a.b.c.d", "\"", "%s%n", "가나다", "review", "CANCELLED"]'::jsonb -> below(41);

-- The path of a node, chosen by a random walk.
CREATE FUNCTION some_path(tree jsonb) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    path text[] := '{}';
    child text;
BEGIN
    LOOP
        child := CASE jsonb_typeof(tree #> path)
            WHEN 'object' THEN (SELECT key FROM jsonb_object_keys(tree #> path) key ORDER BY key <> 'steps' OR random() < 0.2, random() LIMIT 1)
            WHEN 'array' THEN below(jsonb_array_length(tree #> path))::text END;
        EXIT WHEN child IS NULL OR tree #> (path || child) IS NULL;
        path := path || child;
        EXIT WHEN random() < 0.2;
    END LOOP;
    RETURN path;
END $$;

CREATE FUNCTION some_definition() RETURNS jsonb LANGUAGE sql
RETURN (SELECT definition FROM corpus WHERE id = (SELECT 1 + below(max(id)) * below(2) FROM corpus));

CREATE FUNCTION mutated(tree jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    path text[] := some_path(tree);
    donor jsonb := some_definition();
    donated text[] := some_path(donor);
    string text := tree #>> path;
BEGIN
    RETURN CASE below(6)
        WHEN 0 THEN tree #- path
        WHEN 1 THEN jsonb_set(tree, path, odd_value())
        WHEN 2 THEN jsonb_set(tree, path, donor #> donated)
        WHEN 3 THEN jsonb_set(tree, path[:cardinality(path) - 1] || donated[cardinality(donated)], donor #> donated)
        WHEN 4 THEN jsonb_insert(tree, path, donor #> donated)
        ELSE jsonb_set(tree, path, to_jsonb(overlay(string PLACING chr(1 + below(200)) FROM 1 + below(length(string)) FOR below(3))))
    END;
EXCEPTION WHEN data_exception THEN
    RETURN tree; -- the mutation does not fit that node
END $$;

-- Returns whether the definition was taken. Nothing that it did stays.
CREATE FUNCTION is_taken(candidate jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    taken boolean := false;
BEGIN
    PERFORM saga_define('fuzz', candidate);
    taken := true;
    PERFORM saga_diagram('fuzz'), saga_restock('A', 1);
    PERFORM saga_start('fuzz', 's', '{"items": [{"sku": "A", "quantity": 1}], "amount": 2}');
    PERFORM saga_advance('s', step, 'succeeded') FROM saga_steps WHERE kind = 'wait' AND random() < 0.8;
    FOR round IN 1..6 LOOP
        PERFORM saga_advance(saga_id, command, ('{succeeded,succeeded,succeeded,rejected,unknown,pending,retry}'::text[])[1 + below(7)],
                             odd_value(), attempt) FROM saga_claim('{q}', 10);
        PERFORM set_config('saga.time_shift', round * 10 || ' minutes', true), saga_sweep(), saga_explain('s');
    END LOOP;
    PERFORM saga_cancel('s');
    ASSERT NOT EXISTS (SELECT FROM saga_cases WHERE command = '*'), 'the sweep failed';
    RAISE SQLSTATE 'TT000';
EXCEPTION
    WHEN SQLSTATE 'TT000' OR SQLSTATE 'SG005' OR SQLSTATE 'SG006' OR program_limit_exceeded THEN
        RETURN taken;
    WHEN OTHERS OR assert_failure THEN
        RAISE '% (%)', sqlerrm, sqlstate USING DETAIL = candidate;
END $$;

CREATE PROCEDURE fuzz(seconds int, OUT tried int, OUT taken int) LANGUAGE plpgsql AS $$
DECLARE
    stop timestamptz := clock_timestamp() + make_interval(secs => seconds);
    candidate jsonb;
BEGIN
    tried := 0;
    taken := 0;
    WHILE clock_timestamp() < stop LOOP
        candidate := some_definition();
        FOR n IN 0..below(3) LOOP
            candidate := coalesce(mutated(candidate), candidate);
        END LOOP;
        tried := tried + 1;
        IF is_taken(candidate) THEN
            taken := taken + 1;
            INSERT INTO corpus (definition) VALUES (candidate);
        END IF;
        COMMIT;
    END LOOP;
END $$;

SELECT FROM setseed(1.0 / :seed) \gset
CALL fuzz(:seconds, NULL, NULL);
