-- A proxy whose one shard is the database :shard, with a user's view, function and privileges.
CREATE EXTENSION saga_proxy CASCADE;
CREATE SERVER saga_shards FOREIGN DATA WRAPPER plproxy OPTIONS (p0 :'shard');
CREATE USER MAPPING FOR reader SERVER saga_shards OPTIONS (user 'reader');
CREATE USER MAPPING FOR admin SERVER saga_shards OPTIONS (user 'admin');
CREATE USER MAPPING FOR web SERVER saga_shards OPTIONS (user 'admin');
GRANT USAGE ON FOREIGN SERVER saga_shards TO reader, admin;
REVOKE SELECT ON saga_inbox FROM PUBLIC;
GRANT SELECT ON saga_inbox TO admin;

CREATE SCHEMA shop;
GRANT USAGE ON SCHEMA shop TO PUBLIC;
CREATE VIEW shop.running AS SELECT * FROM saga_instances WHERE NOT finished;
GRANT SELECT ON shop.running TO PUBLIC;
CREATE FUNCTION saga_explain(order_id int) RETURNS jsonb RETURN saga_explain('gift-' || order_id);
