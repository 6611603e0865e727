-- What the latest listing said of each of a step's objects at the provider, so that pages can be compared.
-- It has a digest of the reference and no id, so there is nothing to erase.
CREATE TABLE saga.sighting (
    token       bigint NOT NULL,
    reference   bigint NOT NULL,
    as_of       timestamptz NOT NULL,
    step_number smallint NOT NULL,
    stands      boolean NOT NULL,
    PRIMARY KEY (token, step_number, reference)
) WITH (fillfactor = 90);

-- Effects that no saga has. A row stays when it stops standing or is dismissed, so that no old page lists it again.
CREATE TABLE saga.orphan (
    effect_id    text COLLATE "C" NOT NULL,
    reference    text COLLATE "C" NOT NULL, -- '' for none
    queue        text COLLATE "C" NOT NULL,
    found_at     timestamptz NOT NULL,
    as_of        timestamptz NOT NULL,
    stands       boolean NOT NULL,
    dismissed_at timestamptz,
    dismissed_by text,
    note         text,
    saga_id      text COLLATE "C", -- of the lost saga, if known; the same as effect_id if the provider has no mark
    is_listed    boolean NOT NULL, -- false if another shard lists it, and it is here only to keep its id unused
    PRIMARY KEY (effect_id, reference)
);
CREATE INDEX orphan_saga ON saga.orphan (saga_id);
CREATE INDEX orphan_reference ON saga.orphan (reference);

-- A queue's row is locked for each of its pages, so that a page sees the sightings of the one before.
CREATE TABLE saga.reconciliation (
    queue         text COLLATE "C" PRIMARY KEY,
    every         interval DEFAULT '1 day', -- NULL if it need not be reconciled
    watched_since timestamptz,              -- NULL while its pages have all been another database's
    reconciled_at timestamptz,
    has_runs      boolean NOT NULL DEFAULT false, -- then only a finished run counts, and no single page
    run           bigint,                         -- NULL between runs, like leased_until
    leased_until  timestamptz,
    progress      jsonb
);

-- A restore brings its rows to the one that is made here, and the oldest counts.
CREATE TABLE saga.installation (id uuid PRIMARY KEY, created_at timestamptz NOT NULL);
INSERT INTO saga.installation VALUES (pg_catalog.gen_random_uuid(), pg_catalog.clock_timestamp());
