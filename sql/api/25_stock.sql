CREATE FUNCTION saga_restock(sku text, quantity bigint) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_restock IS 'Adds stock, or takes it away, and returns what is available.';

CREATE FUNCTION saga_set_stock(sku text, on_hand bigint, as_of timestamptz DEFAULT NULL) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_set_stock IS
    'Takes a count that includes promised units but none past their pivot, and returns it less those promised.';

CREATE FUNCTION saga_hold(hold_id text, items jsonb, ttl interval DEFAULT '15 minutes')
RETURNS saga_hold_result AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_hold IS 'Reserves all the items or none. A known id returns where that hold stands.';

CREATE FUNCTION saga_hold_confirm(hold_id text, generation bigint) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_hold_confirm IS 'Makes an unexpired hold permanent: confirmed or lost.';

CREATE FUNCTION saga_hold_renew(hold_id text, generation bigint, ttl interval) RETURNS saga_hold_result
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_hold_renew IS 'Extends a hold, or grants an expired one anew.';

CREATE FUNCTION saga_hold_release(hold_id text, generation bigint DEFAULT NULL) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE c;
COMMENT ON FUNCTION saga_hold_release IS 'Gives a hold''s stock back, once: released or lost.';
