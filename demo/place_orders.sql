-- The first order runs under a version of the definition whose hold lasts five seconds, and the
-- sandbox takes longer than that over its card. A saga keeps the version that it started with.
SELECT definition AS usual FROM saga_definitions WHERE name = 'order' ORDER BY version DESC LIMIT 1 \gset
SELECT saga_define('order', jsonb_set(:'usual', '{steps,0,ttl}', '"5 seconds"'));
SELECT demo.place(:first_order);
SELECT saga_define('order', :'usual');

SELECT DISTINCT order_id AS id INTO TEMPORARY waiting FROM demo.file WHERE order_id <> :first_order;
SELECT format('SELECT demo.place(%s), pg_sleep(%s)', id, 3.0 / count(*) OVER ()) FROM waiting ORDER BY id \gexec
