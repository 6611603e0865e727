-- Everything in this schema is private. Tables have no foreign keys: only the engine writes them,
-- and a restore may load them in any order.
CREATE SCHEMA saga;
COMMENT ON SCHEMA saga IS 'Private tables of saga_ext. Use the saga_* functions and views.';
