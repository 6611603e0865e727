-- What an administrator adds to our tables holds for the engine's writes, though those use no statement.
SET client_min_messages = warning;
SELECT plan(34);

SELECT saga_define('flow', '{"steps": [{"name": "a", "queue": "q", "undo": "u", "args": {"n": 1}},
                                       {"name": "b", "queue": "q", "undo": "u"}]}') \gset

CREATE FUNCTION run(VARIADIC ids text[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM saga_start_each('flow', ids);
    FOR step IN 1..2 LOOP
        PERFORM saga_advance(saga_id, command, 'succeeded', '{"ok": true}', attempt) FROM saga_claim('{q}', 1000);
    END LOOP;
    RETURN (SELECT string_agg(DISTINCT status, ' ') FROM saga_instances WHERE saga_id = ANY (ids));
END $$;

-- This session has used the tables before each change.
SELECT is(run('first'), 'COMPLETED', 'a saga runs');

CREATE INDEX by_expression ON saga.saga (upper(saga_id), status);
CREATE INDEX by_predicate ON saga.history (saga_id) WHERE data ? 'ok' AND version > 2;
CREATE INDEX by_contents ON saga.history USING gin (data);
CREATE INDEX by_range ON saga.saga USING brin (version);
CREATE INDEX backwards ON saga.outbox (lane, is_first_call, due_at DESC);
SELECT is(run('i1', 'i2', 'i3'), 'COMPLETED', 'with more indexes');
SET enable_seqscan = off;
SELECT is(count(*), 1::bigint, 'one on an expression has the row')
FROM saga.saga WHERE upper(saga_id) = 'I2' AND status = 'COMPLETED';
SELECT is(count(*), 1::bigint, 'so has a partial one') FROM saga.history WHERE saga_id = 'i2' AND data ? 'ok' AND version > 2;
SELECT is(count(*), 8::bigint, 'and a GIN index') FROM saga.history WHERE data @> '{"ok": true}';
SELECT saga_start('flow', 'assigned') \gset
SELECT count(saga_assign('assigned', 'owner ' || n)) FROM generate_series(1, 9) n \gset
SELECT is(count(*), 1::bigint, 'a summary follows heap-only updates') FROM saga.saga WHERE version = 10;
RESET enable_seqscan;
SELECT saga_cancel('assigned') \gset

CREATE UNIQUE INDEX one_spelling ON saga.saga (lower(saga_id));
SELECT throws_ok($$SELECT saga_start('flow', 'I1')$$, '23505', NULL, 'a unique index is enforced');
REINDEX TABLE CONCURRENTLY saga.outbox;
VACUUM FULL saga.saga;
SELECT is(run('rebuilt'), 'COMPLETED', 'after indexes and tables were rebuilt');

-- A rebuilt primary key comes after the other indexes.
SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu') AS has_icu \gset
\if :has_icu
CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE INDEX by_any_case ON saga.saga (saga_id COLLATE any_case);
\endif
CREATE INDEX by_padded ON saga.saga (saga_id bpchar_ops);
SELECT run('padded ') \gset
REINDEX INDEX CONCURRENTLY saga.saga_pkey;
\if :has_icu
SELECT throws_ok($$SELECT saga_cancel('FIRST')$$, 'SG001', NULL, 'an index that ignores case finds no saga by another id');
\else
SELECT skip('this PostgreSQL has no ICU');
\endif
SELECT throws_ok($$SELECT saga_cancel('padded')$$, 'SG001', NULL, 'nor does one that ignores spaces');

CREATE INDEX newest_first ON saga.payload (saga_id, step_number, key_number, version DESC);
REINDEX INDEX CONCURRENTLY saga.payload_pkey;
SELECT saga_define('parcel', '{"steps": [{"name": "ship", "queue": "post", "undo": "recall", "args": "$.input"}]}') \gset
SELECT saga_start('parcel', 'moved', '{"to": "Seoul"}') \gset
SELECT saga_amend('moved', '{"to": "Busan"}') \gset
SELECT is(payload ->> 'to', 'Busan', 'an index in another order hides no amendment') FROM saga_claim('{post}');
SELECT saga_advance('moved', 'ship', 'succeeded', attempt => 1) \gset

ALTER TABLE saga.history ADD CONSTRAINT short CHECK (length(saga_id) < 9), ADD noted_by text NOT NULL DEFAULT 'audit',
                         ADD twice bigint GENERATED ALWAYS AS (version * 2) STORED;
ALTER TABLE saga.saga ADD remark text DEFAULT 'new', ADD shouted text GENERATED ALWAYS AS (status || '!') STORED;
SELECT throws_ok($$SELECT saga_start('flow', 'far too long')$$, '23514', NULL, 'a check is enforced');
SELECT is(run('c1', 'c2'), 'COMPLETED', 'with more columns');
SELECT is(array_agg(noted_by || twice ORDER BY version), '{audit2,audit4,audit6}', 'which get their values')
FROM saga.history WHERE saga_id = 'c2';
SELECT is(remark || shouted, 'newCOMPLETED!', 'and keep them') FROM saga.saga WHERE saga_id = 'c2';
ALTER TABLE saga.history DROP CONSTRAINT short, DROP noted_by, DROP twice;
ALTER TABLE saga.saga DROP remark, DROP shouted;
SELECT is(run('dropped'), 'COMPLETED', 'after they were dropped');

ALTER TABLE saga.outbox ALTER worker SET NOT NULL;
SELECT throws_ok($$SELECT saga_start('flow', 'n1')$$, '23502', NULL, 'NOT NULL is enforced');
ALTER TABLE saga.outbox ALTER worker DROP NOT NULL;

CREATE TABLE audit (n serial, line text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.audit (line) VALUES (concat_ws(' ', tg_when, tg_level, tg_op, old.attempt, new.attempt));
    RETURN coalesce(new, old);
END $$;
CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.audit (line) SELECT count(*) || ' rows' FROM added;
    RETURN NULL;
END $$;
BEGIN;
CREATE TRIGGER early BEFORE INSERT OR UPDATE OF attempt OR DELETE ON saga.outbox FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON saga.outbox FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER whole BEFORE DELETE ON saga.outbox FOR EACH STATEMENT EXECUTE FUNCTION note();
SELECT is(run('t1'), 'COMPLETED', 'with triggers');
SELECT is(ARRAY(SELECT line FROM audit ORDER BY n),
          '{BEFORE ROW INSERT 0, AFTER ROW INSERT 0, BEFORE ROW UPDATE 0 1, AFTER ROW UPDATE 0 1,
            BEFORE ROW UPDATE 1 0, AFTER ROW UPDATE 1 0, BEFORE ROW UPDATE 0 1, AFTER ROW UPDATE 0 1,
            BEFORE STATEMENT DELETE, BEFORE ROW DELETE 1, AFTER ROW DELETE 1}', 'each fires, with its rows');
ROLLBACK;
BEGIN;
CREATE TRIGGER counted AFTER INSERT ON saga.saga REFERENCING NEW TABLE AS added EXECUTE FUNCTION count_rows();
SELECT is(run('t2', 't3', 'first'), 'COMPLETED', 'with a transition table');
SELECT is(ARRAY(SELECT line FROM audit), '{2 rows}', 'which has the new rows');
ROLLBACK;

BEGIN;
ALTER FUNCTION count_rows SET SCHEMA saga;
CREATE TRIGGER counted AFTER INSERT ON saga.saga REFERENCING NEW TABLE AS added EXECUTE FUNCTION saga.count_rows();
SELECT run('t4') \gset
SELECT is(ARRAY(SELECT line FROM audit), '{1 rows}', 'a trigger fires though its function is in our schema');
ROLLBACK;

CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE TRIGGER swallow BEFORE INSERT ON saga.outbox FOR EACH ROW EXECUTE FUNCTION swallow();
SELECT throws_ok($$SELECT saga_start('flow', 's1')$$, '09000',
                 'a trigger on table saga.outbox skipped a change that saga_ext needs');
DROP TRIGGER swallow ON saga.outbox;

CREATE TABLE approved (id text PRIMARY KEY);
ALTER TABLE saga.outbox ADD CONSTRAINT is_approved FOREIGN KEY (saga_id) REFERENCES approved;
SELECT throws_ok($$SELECT saga_start('flow', 'f1')$$, '23503', NULL, 'a foreign key is enforced');
ALTER TABLE saga.outbox DROP CONSTRAINT is_approved;

CREATE FUNCTION refused(change text, message text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE change;
    PERFORM run('refused');
    RAISE 'it ran';
EXCEPTION WHEN OTHERS THEN
    RETURN is(SQLERRM, message, message);
END $$;

SELECT refused('CREATE TABLE old_history () INHERITS (saga.history)',
               'saga_ext cannot run while table saga.history is partitioned or inherited from');
SELECT refused('CREATE TABLE all_sagas (LIKE saga.saga) PARTITION BY HASH (saga_id);
                ALTER TABLE all_sagas ATTACH PARTITION saga.saga FOR VALUES WITH (MODULUS 1, REMAINDER 0)',
               'saga_ext cannot run while table saga.saga is partitioned or inherited from');
SELECT refused('ALTER TABLE saga.history RENAME TO former;
                CREATE TABLE saga.history (LIKE saga.former INCLUDING ALL) PARTITION BY RANGE (ordinal);
                CREATE TABLE saga.history_all PARTITION OF saga.history DEFAULT',
               'saga_ext cannot run while table saga.history is partitioned or inherited from');
SELECT refused('CREATE TABLE old_holds () INHERITS (saga.hold)',
               'saga_ext cannot run while table saga.hold is partitioned or inherited from');
-- In place of Citus: its catalog, and the invalidation that it sends.
SET allow_system_table_mods = on;
SELECT refused($$CREATE TABLE pg_catalog.pg_dist_partition AS SELECT 'saga.outbox'::regclass AS logicalrelid;
                 ALTER TABLE saga.outbox SET (fillfactor = 30)$$,
               'saga_ext cannot run while table saga.outbox is distributed');
SELECT refused('ALTER TABLE saga.saga ADD CONSTRAINT later UNIQUE (token) DEFERRABLE',
               'saga_ext cannot enforce constraint "later" on table saga.saga');
SELECT refused('ALTER TABLE saga.outbox ALTER payload_key TYPE bigint',
               'table saga.outbox has no column "payload_key" of type integer');
SELECT refused('DROP INDEX saga.outbox_due', 'table saga.outbox lacks its index on "lane"');
SELECT is(run('last'), 'COMPLETED', 'and it runs again when each is undone');

BEGIN READ ONLY;
SELECT throws_ok($$SELECT saga_claim('{q}')$$, '25006', NULL, 'a read-only transaction cannot claim');
ROLLBACK;

SELECT finish();
