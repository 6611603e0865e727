-- Effects that no saga has, purged sagas, and pages of the wrong form.
\ir include/business.sql
SELECT define_purchase();

CREATE FUNCTION finds(page jsonb, as_of timestamptz = clock_timestamp()) RETURNS text LANGUAGE sql
AS $$ SELECT string_agg(finding, ' ') FROM saga_reconcile('payments', page, as_of) $$;
CREATE FUNCTION orphans() RETURNS text LANGUAGE sql
AS $$ SELECT coalesce(string_agg(concat_ws('/', effect_id, reference), ' ' ORDER BY effect_id, reference), '') FROM saga_orphans $$;
CREATE FUNCTION standing(VARIADIC effect_ids text[]) RETURNS jsonb LANGUAGE sql
AS $$ SELECT jsonb_agg(jsonb_build_object('effect_id', id, 'stands', true)) FROM unnest(effect_ids) id $$;

SELECT clock_timestamp() AS earlier \gset
\set page '[{"effect_id": "a", "stands": true, "reference": "pi_1"}, {"effect_id": "a", "stands": true, "reference": 22}, {"effect_id": "b", "stands": true, "reference": ""}, {"effect_id": "b", "stands": true}, {"effect_id": "c", "stands": false}]'
SELECT is(finds(:'page', :'earlier'), 'orphan orphan orphan orphan agrees', 'what stands with no saga is an orphan');
SELECT is(orphans(), 'a/22 a/pi_1 b', 'each reference is listed');
CREATE TABLE listed AS SELECT ctid AS place, * FROM saga.orphan;
SELECT finds(:'page', :'earlier');
SELECT results_eq('SELECT ctid, * FROM saga.orphan', 'TABLE listed', 'the same page again writes nothing');
SELECT matches(detail, '^Effects that stand .*: 2\. The first is "a"', 'saga_health counts them')
FROM saga_health WHERE check_name = 'orphans' AND NOT ok;

SELECT is(finds('[{"effect_id": "a", "stands": false, "reference": "22"}]'), 'agrees', 'one is refunded');
SELECT is(orphans(), 'a/pi_1 b', 'and only that one leaves the list');
SELECT finds(:'page', :'earlier');
SELECT is(orphans(), 'a/pi_1 b', 'an older page does not bring it back');
SELECT finds('[{"effect_id": "b", "stands": false}]', :'earlier'::timestamptz - interval '1 hour');
SELECT is(orphans(), 'a/pi_1 b', 'nor does one take another off');
SELECT finds('[{"effect_id": "b", "stands": false, "reference": "pi_2"}]');
SELECT is(orphans(), 'a/pi_1', 'a later one does');

SELECT throws_ok($$SELECT saga_dismiss('a', ' ')$$, '22023', 'a dismissal needs a note', 'a dismissal needs a note');
SELECT is(ARRAY[saga_dismiss('a', 'shipped by hand'), saga_dismiss('a', 'again'), saga_dismiss('none', 'a typo')], '{t,f,f}',
          'only what is listed can be dismissed');
SELECT is((effect_id, reference, dismissed_by, note)::text, ('a', 'pi_1', current_user, 'shipped by hand')::text, 'the dismissal is kept')
FROM saga_dismissals;
SELECT is(saga_purge('0'), 2, 'a purge removes the orphans that no longer stand');
SELECT finds('[{"effect_id": "a", "stands": true, "reference": "pi_1"}]');
SELECT is(orphans(), '', 'a dismissed one stays off the list');
SELECT ok(ok, 'and saga_health is content') FROM saga_health WHERE check_name = 'orphans';
SELECT finds('[{"effect_id": "a", "stands": true, "reference": "pi_9"}]');
SELECT is(orphans(), 'a/pi_9', 'but not a new charge for it');
SELECT is(finds('[{"effect_id": "a", "stands": true, "elsewhere": true}, {"effect_id": "d", "stands": true, "elsewhere": true}]') || orphans(),
          'orphan orphan', 'what another database has is not listed here');

SELECT saga_start('purchase', id) FROM unnest('{new, old, 주문/0b1c9f3e-5a47-4d0e-9c11-7f2a6b8d4e55}'::text[]) id;
\ir include/random_tokens.sql
CALL draw_random_tokens('old');
CREATE TABLE effects AS SELECT saga_id, effect_id FROM saga_claim('{payments}', 10);
SELECT complete(saga_id) FROM effects;
SELECT jsonb_agg(jsonb_build_object('effect_id', effect_id, 'stands', true, 'reference', saga_id)) AS page FROM effects \gset
SELECT set_eq(format($$SELECT saga_id FROM saga_reconcile('payments', %L, clock_timestamp()) WHERE finding = 'agrees'$$, :'page'),
              'SELECT saga_id FROM effects', 'a saga is found by its effect id, whatever its own id');
SELECT is(finds(standing('x' || effect_id, regexp_replace(effect_id, '-..(.{16})$', '-7f\1'), left(effect_id, -1) || 'g')),
          'orphan orphan orphan', 'an id that only resembles one is nobody''s')
FROM effects WHERE saga_id = 'new';

SELECT saga_purge('0');
SELECT is(finds(:'page'), 'agrees agrees agrees', 'a purged saga''s effect is no orphan');
SELECT is(count(*), 0::bigint, 'and nothing else is kept of it') FROM saga.sighting;
SELECT is(finds(standing(left(effect_id, -8) || translate(right(effect_id, 8), '0123456789abcdef', '123456789abcdef0'))), 'orphan',
          'that of another saga with the same id is')
FROM effects WHERE saga_id = 'new';

SELECT throws_ok(format($$SELECT saga_reconcile('payments', %L, now())$$, page), code, message, message)
FROM (VALUES (NULL, '22004', 'effects must not be null'),
             ('{}', '22023', 'effects must be a JSON array, not an object'),
             ('[1]', '22023', 'each effect must be an object, not a number'),
             ('[{"stands": true}]', '22004', 'effect_id must not be null'),
             ('[{"effect_id": "e"}]', '22004', 'stands must not be null'),
             ('[{"effect_id": "e", "stands": "no"}]', '22023', 'stands must be true or false, not a string'),
             ('[{"effect_id": "e", "stands": true, "ref": "r"}]', '22023', 'unknown key "ref"')) bad (page, code, message);
SELECT throws_like($$SELECT finds(standing(VARIADIC array_fill('e'::text, '{10001}')))$$, 'the number of effects is too high', 'a page has a limit');
SELECT throws_like(format($$SELECT finds('[]', %s)$$, as_of), 'as_of must %', 'as_of cannot be ' || as_of)
FROM unnest(ARRAY['NULL', $$now() + '1 hour'$$, $$'infinity'$$, $$'-infinity'$$]) as_of;

SELECT * FROM finish();
