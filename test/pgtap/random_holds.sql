-- Random calls of the hold functions, each compared with a model that knows only the rules.
SET jit = off;
SELECT plan(7);
SELECT FROM setseed(0.5);

CREATE TABLE stocked (sku text PRIMARY KEY, quantity bigint);
CREATE TABLE model (hold_id text PRIMARY KEY, status text, generation bigint, expires_at_hour int, items jsonb);
CREATE TABLE seen (call text, answer text);

-- Time moves in whole hours and holds end on the half hour, so the real clock cannot matter.
CREATE FUNCTION hour() RETURNS int LANGUAGE sql
RETURN extract(epoch FROM current_setting('saga.time_shift')::interval) / 3600;

CREATE VIEW standing AS
SELECT hold_id, CASE WHEN status = 'held' AND expires_at_hour < hour() THEN 'expired' ELSE status END AS status,
       generation, items FROM model;

CREATE FUNCTION lines(items jsonb) RETURNS TABLE (sku text, quantity numeric) LANGUAGE sql
AS $$ SELECT sku, sum(quantity) FROM jsonb_to_recordset(items) AS line (sku text, quantity int) GROUP BY sku $$;

CREATE VIEW free AS
SELECT sku, quantity - (SELECT coalesce(sum(l.quantity), 0) FROM standing h, lines(h.items) l
                        WHERE l.sku = s.sku AND h.status IN ('held', 'confirmed')) AS quantity FROM stocked s;

CREATE FUNCTION fits(items jsonb) RETURNS boolean LANGUAGE sql
RETURN (SELECT bool_and(l.quantity <= free.quantity) FROM lines(items) l JOIN free USING (sku));

CREATE FUNCTION below(bound int) RETURNS int LANGUAGE sql RETURN floor(random() * bound);

-- Makes one call, and returns how its answer differs from the model's.
CREATE FUNCTION random_call(number int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    id text := 'h' || number / 8 + below(5);
    call text := ('{hold,hold,hold,confirm,renew,release,time}'::text[])[1 + below(7)];
    known standing := (SELECT s FROM standing s WHERE hold_id = id);
    is_current boolean := known.generation IS NOT NULL AND random() < 0.8;
    given bigint := CASE WHEN is_current THEN known.generation ELSE 1000000 END;
    wanted jsonb := (SELECT jsonb_agg(jsonb_build_object('sku', 'S' || below(3), 'quantity', 1 + below(3)))
                     FROM generate_series(0, below(3)));
    hours int := below(3);
    ttl interval := make_interval(hours => hours, mins => 30);
    answer saga_hold_result;
    expected text;
BEGIN
    IF call = 'time' THEN
        PERFORM set_config('saga.time_shift', (hour() + 1) || ' hours', false);
        PERFORM saga_sweep() WHERE random() < 0.3;
        UPDATE stocked SET quantity = quantity + 1 WHERE sku = 'S' || number % 3;
        PERFORM saga_restock('S' || number % 3, 1);
        RETURN;
    ELSIF call = 'hold' THEN
        expected := coalesce(known.status, CASE WHEN fits(wanted) THEN 'held' ELSE 'insufficient_stock' END);
        answer := saga_hold(id, wanted, ttl);
        INSERT INTO model SELECT id, 'held', answer.generation, hour() + hours, wanted
        WHERE known.status IS NULL AND expected = 'held';
    ELSIF call = 'confirm' THEN
        expected := CASE WHEN is_current AND known.status IN ('held', 'confirmed') THEN 'confirmed' ELSE 'lost' END;
        answer.outcome := saga_hold_confirm(id, given);
        UPDATE model SET status = 'confirmed' WHERE hold_id = id AND expected = 'confirmed';
    ELSIF call = 'release' AND (known.generation IS NOT NULL OR random() < 0.3) THEN
        given := CASE WHEN known.generation IS NOT NULL THEN given END;
        expected := CASE WHEN is_current OR given IS NULL THEN 'released' ELSE 'lost' END;
        answer.outcome := saga_hold_release(id, given);
        INSERT INTO model SELECT id, 'released' WHERE expected = 'released'
        ON CONFLICT (hold_id) DO UPDATE SET status = 'released';
    ELSIF call = 'renew' AND is_current AND known.status IN ('held', 'expired') THEN
        expected := CASE WHEN known.status = 'held' OR fits(known.items) THEN 'held' ELSE 'insufficient_stock' END;
        answer := saga_hold_renew(id, given, '3 hours 30 minutes');
        RETURN QUERY SELECT format('call %s: the wrong generation', number) WHERE expected = 'held'
            AND (answer.generation > (SELECT max(generation) FROM model)) <> (known.status = 'expired');
        UPDATE model SET generation = answer.generation, expires_at_hour = hour() + 3 WHERE hold_id = id AND expected = 'held';
    ELSE
        RETURN;
    END IF;
    INSERT INTO seen VALUES (call, expected);
    RETURN QUERY SELECT format('call %s: %s of %s is %s, not %s', number, call, known, answer.outcome, expected)
    WHERE answer.outcome IS DISTINCT FROM expected;
END $$;

INSERT INTO stocked SELECT 'S' || n, saga_restock('S' || n, 4) FROM generate_series(0, 2) n;
SELECT is_empty(format('SELECT random_call(n) FROM generate_series(%s, %s) n', first, first + 299), 'calls from ' || first)
FROM generate_series(0, 1200, 300) first;

SELECT FROM saga_sweep(10000);
SELECT set_eq('SELECT sku, available, available + reserved + confirmed FROM saga_stock',
              'SELECT sku, free.quantity::bigint AS free, stocked.quantity FROM free JOIN stocked USING (sku)', 'the stock adds up');
SELECT set_has('SELECT call || '' '' || answer FROM seen', $$SELECT unnest('{hold held, hold insufficient_stock, hold expired,
    hold released, hold confirmed, confirm confirmed, confirm lost, release released, release lost, renew held,
    renew insufficient_stock}'::text[])$$, 'every answer occurs');
SELECT finish();
