-- An id is never started twice, whatever has become of its saga.
\ir include/business.sql
SELECT define_purchase();

SELECT saga_start('purchase', 'erased', '{"email": "kim@example.com"}'), complete('erased'), saga_erase('erased');
SELECT is(disposition, 'duplicate', 'the same order is still a repeat of an erased saga')
FROM saga_start('purchase', 'erased', '{"email": "kim@example.com"}');
SELECT throws_ok($$SELECT saga_start('purchase', 'erased', '{"email": "lee@example.com"}')$$, 'SG004', NULL, 'another is not');
DELETE FROM saga.erased_input;
SELECT throws_ok($$SELECT saga_start('purchase', 'erased', '{"email": "lee@example.com"}')$$, 'SG004', NULL,
                 'nor is any, for a saga that 0.1.0 erased');

SELECT count(saga_cancel((saga_start('purchase', 'kim@example.com/' || n)).saga_id)) FROM generate_series(1, 10000) n;
SELECT is(saga_purge('0', 10000) + saga_purge('0'), 10001, 'all are purged');
SELECT throws_ok($$SELECT saga_start('purchase', 'kim@example.com/17')$$, 'SG004',
                 'saga "kim@example.com/17" has finished and was purged', 'a purged id starts nothing');
SELECT is(ARRAY(SELECT disposition FROM saga_start_many('[{"definition": "purchase", "saga_id": "a"},
              {"definition": "purchase", "saga_id": "erased"}, {"definition": "purchase", "saga_id": "z"}]')),
          '{applied,invalid,applied}', 'in a batch either');
SELECT is(ARRAY(SELECT saga_id FROM saga_claim('{payments}', 10)), '{a,z}', 'so nobody is charged again');
SELECT is(count(*), 2::bigint, 'and no saga is left of it') FROM saga_instances;

SELECT cmp_ok((pg_relation_size('saga.purged_id') + pg_indexes_size('saga.purged_id')) / 10001, '<=', 100::bigint,
              'an id is remembered in at most 100 bytes');
SELECT is(saga.id_digest('o-17'), encode(substr(sha256('o-17'), 1, 16), 'hex')::uuid, 'as a hash, whose form is fixed');
SELECT is(saga.input_digest(7, '{"a": 1}'), substr(sha256('7 {"a": 1}'), 1, 3), 'like that of an erased input');

SELECT * FROM finish();
