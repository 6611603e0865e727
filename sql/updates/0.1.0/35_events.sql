DROP INDEX saga.event_of_topic;

-- Deep by default, so that a long backlog is not written again.
ALTER TABLE saga.event ADD COLUMN is_deep boolean NOT NULL DEFAULT true;
ALTER TABLE saga.event ALTER COLUMN is_deep SET DEFAULT false;
UPDATE saga.event e SET is_deep = false
FROM (SELECT id, row_number() OVER (PARTITION BY key, topic ORDER BY id) AS place FROM saga.event) queued
WHERE e.id = queued.id AND queued.place <= 16;

CREATE INDEX event_of_topic ON saga.event (topic, is_deep, id) WHERE topic IS NOT NULL;
CREATE INDEX event_deep ON saga.event (topic, key, id) WHERE is_deep;

CREATE FUNCTION saga.mark_deep_event() RETURNS trigger
AS 'MODULE_PATHNAME', 'saga_mark_deep_event' LANGUAGE c;

CREATE TRIGGER mark_deep_event BEFORE INSERT ON saga.event
FOR EACH ROW EXECUTE FUNCTION saga.mark_deep_event();
