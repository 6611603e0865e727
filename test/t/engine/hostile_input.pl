# Every public function, with each of its arguments, and each field of an object that it reads, in turn
# replaced by every bad value. The functions come from the catalog, so a new one is covered as soon as it exists.
use strict;
use warnings;

use Saga::Test          qw(:all);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_shop(cron => 1);
$node->safe_psql('postgres', <<~'SQL');
    CREATE ROLE clerk;
    CREATE TABLE orders (id text PRIMARY KEY, state text);
    SELECT saga_restock('A', 10), saga_start('order', 'o1', basket('A'));
    SELECT saga_hold('h1', basket('A') -> 'items');

    CREATE TABLE stored (compressed text, external text, json jsonb);
    ALTER TABLE stored ALTER external SET STORAGE external;
    INSERT INTO stored SELECT repeat('가', 3000), repeat('x', 9000), basket('A') || jsonb_build_object('pad', repeat('x', 500000));

    -- A good value for each argument, by its name or else its type, so that a bad one gets far.
    CREATE TABLE good (name text, type regtype, value text);
    INSERT INTO good SELECT name, 'text', quote_literal(value) FROM json_each_text('{
        "saga_id": "o1", "definition": "order", "name": "order", "command": "payment", "outcome": "succeeded",
        "resolution": "retry", "sku": "A", "hold_id": "h1", "access": "app", "locale": "en", "on_write": "refuse",
        "queue": "payments", "effect_id": "o1-payment-010000000000000001", "mode": "take"}') t (name, value);
    INSERT INTO good VALUES
        ('definition', 'jsonb', '(SELECT definition FROM saga_definitions)'), ('items', 'jsonb', $$basket('A') -> 'items'$$),
        ('command', 'jsonb', quote_literal((SELECT to_jsonb(c) FROM saga_claim('{payments}') c))),
        ('input', 'jsonb', $$basket('A')$$), ('grantee', 'name', $$'clerk'$$), ('state_column', 'name', $$'state'$$),
        ('states', 'jsonb', 'NULL'), ('headers', 'jsonb', $$'{}'$$), ('retention', 'interval', $$'90 days'$$),
        (NULL, 'text', $$'x'$$), (NULL, 'name', $$'id'$$), (NULL, 'jsonb', $$'[]'$$), (NULL, 'int', '1'), (NULL, 'bigint', '1'),
        (NULL, 'boolean', 'true'), (NULL, 'interval', $$'1 ms'$$), (NULL, 'regclass', $$'orders'$$),
        ('patch', 'jsonb', $$'{"note": 1}'$$), (NULL, 'timestamptz', 'now()'),
        (NULL, 'text[]', $$'{payments}'$$), (NULL, 'bigint[]', $$'{1}'$$), (NULL, 'int[]', $$'{1}'$$),
        (NULL, 'jsonb[]', $$ARRAY[basket('A')]$$), ('saga_ids', 'text[]', $$'{o1}'$$), ('commands', 'text[]', $$'{payment}'$$),
        ('outcomes', 'text[]', $$'{pending}'$$), ('idempotency_keys', 'text[]', 'NULL'), ('retry_afters', 'text[]', $$'{1 s}'$$);

    -- What must have happened for a function to get to its work.
    CREATE TABLE preparation (proname, first) AS VALUES
        ('saga_detach', $$SELECT saga_attach('orders', 'order', 'id', 'state');$$),
        ('saga_effect_end', (SELECT format('SELECT saga_effect_begin(%s);', value) FROM good WHERE name = 'command' AND type = 'jsonb'::regtype)),
        ('saga_erase', $$SELECT saga_advance('o1', 'payment', 'rejected');$$),
        ('saga_resolve', $$SELECT saga_advance('o1', 'payment', 'reversed');$$);

    -- The objects that functions take apart, each in the call that reads it.
    CREATE TABLE object (proname, call, good_value) AS VALUES
        ('saga_start_many', 'saga_start_many(jsonb_build_array(%s))',
         jsonb_build_object('definition', 'order', 'saga_id', 'o2', 'input', basket('A'), 'meta', '{}'::jsonb)),
        ('saga_advance_many', 'saga_advance_many(jsonb_build_array(%s))',
         '{"saga_id": "o1", "command": "payment", "outcome": "pending", "result": {}, "attempt": 1, "idempotency_key": null,
           "event_id": "e", "retry_after": "1 s"}'),
        ('saga_hold', $$saga_hold('h2', jsonb_build_array(%s))$$, '{"sku": "A", "quantity": 1}'),
        ('saga_effect_begin', 'saga_effect_begin(%s)',
         '{"effect_id": "e", "idempotency_key": "k", "mode": "execute", "undo": false, "attempt": 1, "expires_at": "2999-01-01"}');

    CREATE TABLE bad (type regtype, value text);
    INSERT INTO bad SELECT DISTINCT type, 'NULL' FROM good;
    INSERT INTO bad SELECT type::regtype, unnest(list) FROM (VALUES
        ('text', ARRAY[$$''$$, $$'%s%n%1$s'$$, $$E'\x01\n''";--\\'$$, $$'.undo'$$, $$'*'$$, $$repeat('가', 66)$$, $$repeat('가', 67)$$,
                       '(SELECT compressed FROM stored)', '(SELECT external FROM stored)', $$repeat('x', 5000000)$$]),
        ('name', ARRAY[$$''$$, $$'"; --'$$, $$repeat('가', 30)$$, $$'ctid'$$]),
        ('int', ARRAY['0', '-1', '2147483647', '-2147483648']),
        ('bigint', ARRAY['0', '-1', '2147483648', '9223372036854775807', '-9223372036854775808']),
        ('boolean', ARRAY['false']),
        ('timestamptz', ARRAY[$$'infinity'$$, $$'-infinity'$$, $$'2000-01-01 00:00+00'$$, $$'4713-01-01 BC'$$, $$'294276-01-01'$$]),
        ('interval', ARRAY[$$'0'$$, $$'-1 day'$$, $$'178000000 years'$$, $$'-178000000 years'$$, $$'2147483647 days'$$,
                           $$'2562047788 hours'$$, $$'1 month -30 days'$$]),
        ('regclass', ARRAY['0', '4294967295', $$'orders_pkey'$$, $$'saga_stock'$$]),
        ('text[]', ARRAY[$$'{}'$$, $$'{NULL}'$$, $$'{""}'$$, $$'{{a,b},{c,d}}'$$, $$'[-5:-4]={a,payments}'$$,
                         $$array_fill('payments'::text, '{200000}')$$, 'ARRAY[(SELECT external FROM stored)]']),
        ('bigint[]', ARRAY[$$'{}'$$, $$'{NULL}'$$, $$'{{1},{-9223372036854775808}}'$$, $$array_fill(1, '{200000}')$$]),
        ('int[]', ARRAY[$$'{}'$$, $$'{NULL}'$$, $$'{{1},{1}}'$$, $$'{2147483647}'$$, $$'{-2147483648}'$$, $$array_fill(1, '{200000}')$$]),
        ('jsonb', ARRAY[$$'null'$$, $$'1e131071'$$, $$'"$"'$$, $$'{}'$$, $$'[]'$$, $$'[null, [], {}, ""]'$$, $$'{"": null}'$$,
                        '(SELECT json FROM stored)', $$to_jsonb(repeat('x', 5000000))$$, $$to_jsonb(array_fill(0, '{200000}'))$$,
                        $$repeat('[', 5000) || repeat(']', 5000)$$,
                        $$'{"steps": [{"name": "a", "queue": "q", "undo": null, "args": ' || repeat('[', 5000) || repeat(']', 5000) || '}]}'$$,
                        $$'{"steps": [{"name": "a", "sleep": "1 s", "when": "$' || repeat('.a', 100000) || '"}]}'$$,
                        $$'[{"sku": "A", "quantity": 9223372036854775807}, {"sku": "A", "quantity": 9223372036854775807}]'$$])
    ) lists (type, list);
    INSERT INTO bad SELECT format('%s[]', type)::regtype, format('ARRAY[(%s)::%s]', value, type) FROM bad
    WHERE type = ANY ('{text,jsonb,bigint}'::regtype[]);

    CREATE VIEW argument AS
    SELECT p.oid, p.proname, p.prokind, a.position, a.type::regtype,
           (SELECT value FROM good g WHERE g.type = a.type AND coalesce(g.name = p.proargnames[a.position], true)
            ORDER BY g.name LIMIT 1) AS good_value
    FROM pg_proc p, unnest(p.proargtypes::oid[]) WITH ORDINALITY a (type, position)
    WHERE p.pronamespace = 'public'::regnamespace AND p.proname LIKE 'saga\_%';

    -- With no position, every argument is good.
    CREATE FUNCTION call_with(function oid, place bigint, value text) RETURNS text LANGUAGE sql
    RETURN (SELECT format('%s %s %s(%s)', first, CASE prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT count(*) FROM' END, proname,
                          string_agg(format('(%s)::%s', CASE WHEN position = place THEN value ELSE good_value END, type),
                                     ', ' ORDER BY position))
            FROM argument LEFT JOIN preparation USING (proname) WHERE oid = function GROUP BY first, prokind, proname);

    CREATE VIEW hostile_call AS
    SELECT proname, call_with(oid, position, bad.value) AS statement FROM argument JOIN bad USING (type)
    UNION ALL
    SELECT proname, 'SELECT count(*) FROM ' || format(call, format('%L::jsonb || jsonb_build_object(%L, (%s)::%s)', good_value, key, value, type))
    FROM object, jsonb_object_keys(good_value) key, bad WHERE type = ANY ('{text,jsonb,bigint,interval}'::regtype[]);

    CREATE FUNCTION succeeds(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        EXECUTE statement;
        RAISE SQLSTATE 'TT000';
    EXCEPTION WHEN OTHERS THEN
        RETURN sqlstate = 'TT000';
    END $$;

    -- Success and a proper error are both fine; an internal error or running out of anything is not.
    -- Whatever the call did is rolled back.
    CREATE FUNCTION complaint(statement text) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN
        EXECUTE statement;
        RAISE SQLSTATE 'TT000';
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        RETURN CASE WHEN sqlstate ~ '^(XX|53|57|58|23|42601|42883|42804)'
                    THEN format('%s -> %s %s', statement, sqlstate, left(sqlerrm, 200)) END;
    END $$;
    SQL

is($node->safe_psql('postgres', 'SELECT DISTINCT type FROM argument WHERE good_value IS NULL'),
    '', 'there are values for every type of argument');

# Else a bad value might never be looked at. One of these two only raises, and the other must commit.
is($node->safe_psql('postgres', <<~'SQL'), 'saga_reject saga_sweep_loop', 'with good values the calls succeed');
    SET client_min_messages = error;
    SELECT string_agg(proname, ' ' ORDER BY proname)
    FROM (SELECT proname, call_with(oid, NULL, NULL) FROM argument WHERE position = 1
          UNION ALL SELECT proname, 'SELECT count(*) FROM ' || format(call, quote_literal(good_value) || '::jsonb') FROM object) calls (proname, statement)
    WHERE NOT succeeds(statement)
    SQL
note $node->safe_psql('postgres', q{SELECT count(*) || ' calls of ' || count(DISTINCT proname) || ' functions' FROM hostile_call});

# AddressSanitizer reserves terabytes of address space, so it cannot run under a cap.
my $cap = $ENV{SAGA_SANITIZED} ? '' : <<~'PSQL';
    SELECT pg_backend_pid() AS backend \gset
    \setenv BACKEND :backend
    \! prlimit --pid "$BACKEND" --data=268435456 || echo no cap
    PSQL

is((run_script($node, "$cap SELECT complaint('SELECT 1 / 0'), left(complaint('SELECT saga_nothing()'), 30)"))[0],
    '|SELECT saga_nothing() -> 42883', 'a proper error passes, and another kind does not');
like((run_script($node, "$cap SELECT complaint(\$\$SELECT repeat('x', 300000000)\$\$)"))[0], qr/-> 53200/, 'the cap binds')
    if $cap;

my $before    = $node->safe_psql('postgres', 'SELECT fingerprint()');
my @functions = split /\n/, $node->safe_psql('postgres', 'SELECT DISTINCT proname FROM hostile_call ORDER BY 1');
cmp_ok(scalar @functions, '>=', 30, 'the catalog lists the public functions');
for my $function (@functions) {
    my ($complaints, $errors) = run_script($node, <<~"SQL");
        $cap
        SET statement_timeout = '60 s';
        SELECT complaint FROM hostile_call, complaint(statement) WHERE proname = '$function' AND complaint IS NOT NULL;
        SELECT 'survived';
        SQL
    is("$complaints$errors", 'survived', $function);
}
is($node->safe_psql('postgres', 'SELECT fingerprint()'), $before, 'nothing was left behind');
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/terminated by signal|leak/, 'no crash and no leak');

done_testing();
