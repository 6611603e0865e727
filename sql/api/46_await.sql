CREATE FUNCTION saga_await(saga_id text, max_wait interval DEFAULT '5 seconds', states text[] DEFAULT NULL,
                           locale text DEFAULT 'en') RETURNS jsonb
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_await IS 'Waits until a saga has something to tell the customer, and returns what saga_explain says.';

-- For C, which does not know the extension's schema.
CREATE FUNCTION saga.explanation(saga_id text, locale text) RETURNS jsonb LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@.saga_explain(saga_id, locale);
END $$;
