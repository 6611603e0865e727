-- Unlike hashtext(), this is the same on every platform and easy to compute in any language.
-- A NULL id goes to shard 0, which answers with the usual error.
CREATE FUNCTION saga_proxy.root_hash(root_id text) RETURNS int
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(('x' || encode(substr(sha256(convert_to(root_id, 'UTF8')), 1, 4), 'hex'))::bit(32)::int
                & 2147483647, 0);

-- A child's id begins with its root's. One that was cut for length carries the root's hash instead.
CREATE FUNCTION saga_hash(saga_id text) RETURNS int
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN saga_id COLLATE "C" ~ '~>[a-z][a-z0-9_]*(\.[0-9]+)?(-[0-9]+)?$'
            THEN coalesce(('x' || substring(saga_id COLLATE "C", '~>_([0-9a-f]{8})[0-9a-f]{16}~>'))::bit(32)::int & 2147483647,
                          saga_proxy.root_hash(split_part(saga_id, '~>', 1)))
            ELSE saga_proxy.root_hash(saga_id) END;
COMMENT ON FUNCTION saga_hash IS 'A saga lives on shard number saga_hash(saga_id) % shards, and a child with its parent.';

-- Where a saga may be, the likeliest first. Release 0.1.0 allowed "~>" in any id, and such a saga may have children.
CREATE FUNCTION saga_proxy.hashes(saga_id text) RETURNS int[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := string_to_array(saga_id, '~>');
    hashes int[] := ARRAY[@extschema@.saga_hash(saga_id)];
    hash int;
BEGIN
    FOR kept IN REVERSE coalesce(cardinality(parts), 0) .. 2 LOOP
        hash := saga_proxy.root_hash(array_to_string(parts[:kept], '~>'));
        IF hash <> ALL (hashes) THEN
            hashes := hashes || hash;
        END IF;
    END LOOP;
    RETURN hashes;
END $$;
