ALTER TYPE saga_proxy.saga_definitions ADD ATTRIBUTE runs_as text;
