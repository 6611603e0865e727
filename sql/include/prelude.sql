-- Every test runs in a transaction that it rolls back, so they can share a database.
\pset format unaligned
\pset tuples_only on
\pset null (null)
SET client_min_messages = warning;
BEGIN;

-- Runs a statement that must fail with the given SQLSTATE, and shows the error as a user sees it.
CREATE FUNCTION fails(code text, statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    EXECUTE statement;
    RETURN 'WRONG: no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN concat('  ', CASE WHEN sqlstate <> code THEN 'WRONG: ' END, sqlstate, ': ', sqlerrm,
                  E'\n  DETAIL: ' || nullif(detail, ''), E'\n  HINT: ' || nullif(hint, ''));
END $$;

CREATE FUNCTION define_order() RETURNS int LANGUAGE sql RETURN saga_define('order', '{"steps": [
    {"name": "inventory", "hold": "$.input.items", "state": "INVENTORY_HELD"},
    {"name": "payment", "queue": "payments", "undo": "refund", "args": {"amount": "$.input.amount"},
     "timeout": "10 minutes", "state": "PAYMENT_AUTHORIZED"},
    {"name": "allocation", "confirm": "inventory"},
    {"name": "shipping", "queue": "shipping", "pivot": true, "timeout": "10 minutes"}]}');

CREATE FUNCTION basket(items jsonb = '[{"sku": "A", "quantity": 1}]') RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('items', items, 'amount', 100);
\set ECHO all
