CREATE TYPE saga_proxy.saga_orphans AS (
    effect_id text, queue text, reference text, found_at timestamptz, as_of timestamptz
);

CREATE TYPE saga_proxy.saga_dismissals AS (
    effect_id text, queue text, reference text, dismissed_at timestamptz, dismissed_by text, note text
);
