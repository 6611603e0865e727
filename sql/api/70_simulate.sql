-- A quoted literal or a parameter resolves to the text form, which therefore takes a draft too.
CREATE FUNCTION saga_simulate(definition text, max_faults integer DEFAULT 2,
                              max_time interval DEFAULT '10 seconds')
RETURNS TABLE (status text, reason text, standing text[], cases text[], faults integer,
               participants text[], story text[], complete boolean)
AS 'MODULE_PATHNAME', 'saga_simulate' LANGUAGE c;
COMMENT ON FUNCTION saga_simulate(text, integer, interval) IS
    'Lists the ways in which the latest version of a definition can end, each with its shortest story.';

CREATE FUNCTION saga_simulate(definition jsonb, max_faults integer DEFAULT 2,
                              max_time interval DEFAULT '10 seconds')
RETURNS TABLE (status text, reason text, standing text[], cases text[], faults integer,
               participants text[], story text[], complete boolean)
AS 'MODULE_PATHNAME', 'saga_simulate' LANGUAGE c;
COMMENT ON FUNCTION saga_simulate(jsonb, integer, interval) IS
    'Lists the ways in which a draft of a definition can end, each with its shortest story.';
