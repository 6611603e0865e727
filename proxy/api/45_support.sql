CREATE FUNCTION saga_summary(saga_id text)
RETURNS TABLE (step text, effect text, payload_version bigint, result_version bigint)
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON saga_proxy.home(saga_id); $$;
COMMENT ON FUNCTION saga_summary IS 'Says of each step whether its effect stands, from its saga''s shard.';

CREATE FUNCTION saga_choices(saga_id text)
RETURNS TABLE (command text, choice text, works boolean, effect text, turns_back boolean, refusal text)
LANGUAGE plproxy AS $$ CLUSTER 'saga_shards'; RUN ON saga_proxy.home(saga_id); $$;
COMMENT ON FUNCTION saga_choices IS 'Says what each repair would do, from its saga''s shard.';
