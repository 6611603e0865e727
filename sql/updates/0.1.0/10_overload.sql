ALTER TABLE saga.outbox ADD is_first_call boolean NOT NULL DEFAULT false,
                        ADD was_first_call boolean NOT NULL DEFAULT false;
DROP INDEX saga.outbox_due;
CREATE INDEX outbox_due ON saga.outbox (lane, is_first_call, due_at);

-- The last minutes of each queue that is behind: its claims, and the commands that ran out of time.
CREATE TABLE saga.queue_load (
    queue    text COLLATE "C" NOT NULL,
    noted_at timestamptz NOT NULL,
    claimed  int NOT NULL,
    shed     int NOT NULL
);
ALTER TABLE saga.queue_load REPLICA IDENTITY FULL;
CREATE INDEX queue_load_latest ON saga.queue_load (queue, noted_at);
