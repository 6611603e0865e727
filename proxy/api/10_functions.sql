-- Each shard commits by itself, so any of these may take effect on some only. All are safe to repeat.

CREATE FUNCTION saga_proxy.define(name text, definition jsonb) RETURNS SETOF int
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_define; $$;

CREATE FUNCTION saga_define(name text, definition jsonb) RETURNS int
LANGUAGE sql RETURN (SELECT max(version) FROM saga_proxy.define(name, definition) version);
COMMENT ON FUNCTION saga_define IS 'Defines on every shard, and returns the highest version. Repeat it after an error.';

CREATE FUNCTION saga_proxy.pause(queue text) RETURNS SETOF boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_pause; $$;

CREATE FUNCTION saga_pause(queue text) RETURNS boolean
LANGUAGE sql RETURN (SELECT bool_or(changed) FROM saga_proxy.pause(queue) changed);
COMMENT ON FUNCTION saga_pause IS 'Stops claims from a queue on every shard. Repeat it after an error.';

CREATE FUNCTION saga_proxy.resume(queue text) RETURNS SETOF boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_resume; $$;

CREATE FUNCTION saga_resume(queue text) RETURNS boolean
LANGUAGE sql RETURN (SELECT bool_or(changed) FROM saga_proxy.resume(queue) changed);
COMMENT ON FUNCTION saga_resume IS 'Lets workers claim from a queue again on every shard. Repeat it after an error.';


CREATE FUNCTION saga_proxy.activate(note text) RETURNS SETOF boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_activate; $$;

CREATE FUNCTION saga_activate(note text) RETURNS boolean
LANGUAGE sql RETURN (SELECT bool_or(changed) FROM saga_proxy.activate(note) changed);
COMMENT ON FUNCTION saga_activate IS 'Activates every shard that is inactive. Repeat it after an error.';

CREATE FUNCTION saga_proxy.deactivate(note text) RETURNS SETOF boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_deactivate; $$;

CREATE FUNCTION saga_deactivate(note text) RETURNS boolean
LANGUAGE sql RETURN (SELECT bool_or(changed) FROM saga_proxy.deactivate(note) changed);
COMMENT ON FUNCTION saga_deactivate IS 'Makes every shard inactive. Repeat it after an error.';

CREATE FUNCTION saga_proxy.is_active() RETURNS SETOF boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON ALL; TARGET @extschema@.saga_is_active; $$;

CREATE FUNCTION saga_is_active() RETURNS boolean
LANGUAGE sql RETURN (SELECT bool_and(is_active) FROM saga_proxy.is_active() is_active);
COMMENT ON FUNCTION saga_is_active IS 'False if any shard is inactive.';
