-- A backlog that builds up after the tables were analyzed while nothing was under way.
SELECT plan(2);
ALTER TABLE saga.outbox SET (autovacuum_enabled = off);
ALTER TABLE saga.saga SET (autovacuum_enabled = off);
SELECT FROM saga_define('mail', '{"steps": [{"name": "send", "queue": "mail", "pivot": true}]}');
SELECT count(saga_start('mail', 'old-' || n)) FROM generate_series(1, 300) n \gset
SELECT count(saga_advance('old-' || n, 'send', 'succeeded')) FROM generate_series(1, 300) n \gset
VACUUM ANALYZE;
SELECT count(saga_start('mail', 'new-' || n)) FROM generate_series(1, 1000) n \gset

CREATE FUNCTION most_rows_of_a_plan_node(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN (SELECT max((node ->> 'Actual Rows')::numeric * (node ->> 'Actual Loops')::numeric)
            FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Actual Rows"))') node);
END $$;

SELECT is(count(*), 1000::bigint, 'the commands wait') FROM saga_outbox;
SELECT cmp_ok(most_rows_of_a_plan_node('TABLE saga_outbox'), '<', 10000::numeric, 'saga_outbox goes over them once');
SELECT finish();
