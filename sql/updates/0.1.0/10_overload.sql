ALTER TABLE saga.outbox ADD is_first_call boolean NOT NULL DEFAULT false;
DROP INDEX saga.outbox_due;
CREATE INDEX outbox_due ON saga.outbox (lane, is_first_call, due_at);
CREATE INDEX step_of_queue ON saga.step (queue) WHERE queue IS NOT NULL;

-- The last minutes of the queues: their claims for sagas that have begun, and the commands that ran out of time.
CREATE TABLE saga.queue_load (
    queue    text COLLATE "C" NOT NULL,
    noted_at timestamptz NOT NULL,
    claimed  int NOT NULL, -- while it was behind
    shed     int NOT NULL,
    kept_up  int NOT NULL, -- claimed while it was not
    lapsed   int NOT NULL DEFAULT 0, -- of the shed, those of sagas that had begun
    failed   int NOT NULL DEFAULT 0, -- the claims that had been spent on those
    lapsed_due_at timestamptz, -- when the first of those began to wait
    lapsed_at     timestamptz, -- and when it ran out of time
    is_unread     boolean NOT NULL DEFAULT false -- the sweep has yet to learn from them
);
ALTER TABLE saga.queue_load REPLICA IDENTITY FULL;
CREATE INDEX queue_load_latest ON saga.queue_load (queue, noted_at);
CREATE INDEX queue_load_behind ON saga.queue_load (queue, noted_at) WHERE claimed > 0;

-- The queues that were so slow that commands of begun sagas ran out of time in them.
CREATE TABLE saga.slow_queue (
    queue         text COLLATE "C" PRIMARY KEY,
    pace          float8, -- commands a second; NULL once the queue has kept up in a trial
    enough        float8 NOT NULL, -- the pace at which it is forgotten
    commands_time interval NOT NULL, -- how long those could wait
    seen_at       timestamptz NOT NULL,
    trial_began   timestamptz, -- first calls were held back on its account
    trial_ends    timestamptz, -- by then it has been sent those that were not
    may_be_skipped boolean NOT NULL DEFAULT false, -- unless none of them needed it
    has_relapsed  boolean NOT NULL DEFAULT false -- it cost refunds again after keeping up
);

-- The sagas in a wait or a sleep between two calls. They are on their way to a queue, but not in the outbox.
CREATE TABLE saga.between_calls (
    ordinal       bigint NOT NULL,
    token         bigint NOT NULL,
    set_out_at    timestamptz NOT NULL, -- the claim of its first call
    definition_id int NOT NULL,
    step_number   int NOT NULL,
    PRIMARY KEY (ordinal, token)
);
CREATE INDEX between_calls_latest ON saga.between_calls (set_out_at);
