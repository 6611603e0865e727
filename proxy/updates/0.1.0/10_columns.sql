ALTER TYPE saga_proxy.saga_definitions ADD ATTRIBUTE runs_as text;
ALTER TYPE saga_proxy.saga_instances ADD ATTRIBUTE parent_id text, ADD ATTRIBUTE parent_step text,
    ADD ATTRIBUTE labels jsonb, ADD ATTRIBUTE amount bigint, ADD ATTRIBUTE currency text;
ALTER TYPE saga_proxy.saga_stock ADD ATTRIBUTE short bigint;
ALTER TYPE saga_proxy.saga_effects ADD ATTRIBUTE avg_queue_seconds float8, ADD ATTRIBUTE p95_queue_seconds float8,
    ADD ATTRIBUTE avg_provider_seconds float8, ADD ATTRIBUTE p95_provider_seconds float8;
