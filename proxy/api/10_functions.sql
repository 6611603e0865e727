-- Unlike hashtext(), this is the same on every platform and easy to compute in any language.
-- A NULL id goes to shard 0, which answers with the usual error.
CREATE FUNCTION saga_hash(saga_id text) RETURNS int
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(('x' || encode(substr(sha256(convert_to(saga_id, 'UTF8')), 1, 4), 'hex'))::bit(32)::int
                & 2147483647, 0);
COMMENT ON FUNCTION saga_hash IS 'A saga lives on shard number saga_hash(saga_id) % shards.';

CREATE FUNCTION saga_start(definition text, saga_id text, input jsonb DEFAULT '{}', meta jsonb DEFAULT NULL)
RETURNS saga_result
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_start IS 'Starts a saga on its shard, and commits there. Safe to repeat.';

CREATE FUNCTION saga_advance(saga_id text, command text, outcome text, result jsonb DEFAULT NULL,
                             attempt bigint DEFAULT NULL, idempotency_key text DEFAULT NULL,
                             event_id text DEFAULT NULL, retry_after interval DEFAULT NULL)
RETURNS saga_result
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_advance IS 'Reports what is known of a command to its saga''s shard.';

CREATE FUNCTION saga_cancel(saga_id text, note text DEFAULT NULL, expected_version bigint DEFAULT NULL)
RETURNS saga_result
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_cancel IS 'Turns a saga back on its shard, unless it is past its pivot.';

CREATE FUNCTION saga_resolve(saga_id text, command text, resolution text, note text,
                             result jsonb DEFAULT NULL, expected_version bigint DEFAULT NULL)
RETURNS saga_result
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_resolve IS 'Settles a case on its saga''s shard.';

CREATE FUNCTION saga_assign(saga_id text, owner text, note text DEFAULT NULL,
                            expected_version bigint DEFAULT NULL)
RETURNS saga_result
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_assign IS 'Names who looks after a saga, on its shard.';

CREATE FUNCTION saga_explain(saga_id text, locale text DEFAULT 'en') RETURNS jsonb
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_explain IS 'Asks a saga''s shard what to tell the customer.';

CREATE FUNCTION saga_erase(saga_id text) RETURNS boolean
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_erase IS 'Blanks a finished saga''s customer data on its shard.';

CREATE FUNCTION saga_replay(INOUT saga_id text, INOUT version bigint DEFAULT NULL,
                            OUT definition text, OUT definition_version int, OUT status text, OUT state text,
                            OUT reason text, OUT owner text, OUT started_at timestamptz,
                            OUT updated_at timestamptz, OUT steps jsonb)
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON @extschema@.saga_hash(saga_id); $$;
COMMENT ON FUNCTION saga_replay IS 'Rebuilds a saga as it stood at a version, on its shard.';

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
