-- Where a column means something else across shards.
COMMENT ON COLUMN saga_effects.day IS 'The day the sagas started, in the time zone of their shard.';
COMMENT ON COLUMN saga_effects.p95_seconds IS 'The highest of the shards'' 95th percentiles of that time.';
COMMENT ON COLUMN saga_effects.p95_queue_seconds IS 'The highest of the shards'' 95th percentiles of the time in the queue.';
COMMENT ON COLUMN saga_effects.p95_provider_seconds IS 'The highest of the shards'' 95th percentiles of the time at the provider.';
COMMENT ON COLUMN saga_completion.day IS 'The day the sagas started, in the time zone of their shard.';
COMMENT ON COLUMN saga_funnel.day IS 'The day the sagas started, in the time zone of their shard.';
