-- Random calls of the hold functions, orders and counts, each compared with a model that knows only the rules.
SET jit = off;
SELECT plan(13);
SELECT FROM setseed(0.5);

CREATE TABLE stocked (sku text PRIMARY KEY, quantity bigint);
CREATE TABLE model (hold_id text PRIMARY KEY, status text, generation bigint, expires_at_hour int, items jsonb);
CREATE TABLE seen (call text, answer text);
CREATE TABLE orders (saga_id text PRIMARY KEY, stage text, items jsonb, left_in_call int);
CREATE TABLE counted (sku text PRIMARY KEY, before_call int, on_hand bigint);
CREATE TABLE written_off (sku text, quantity bigint, in_call int);
CREATE TABLE calls (number int PRIMARY KEY, began_at timestamptz);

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
                        WHERE l.sku = s.sku AND h.status IN ('held', 'confirmed'))
                     - (SELECT coalesce(sum(l.quantity), 0) FROM orders o, lines(o.items) l
                        WHERE l.sku = s.sku AND o.stage <> 'cancelled') AS quantity FROM stocked s;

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

SELECT saga_define('order', '{"deadline": "4 years", "steps": [
    {"name": "stock", "hold": "$.input.items", "ttl": "4 years"}, {"name": "pay", "wait": "3 years"},
    {"name": "sold", "confirm": "stock"}, {"name": "ship", "queue": "q", "pivot": true, "args": {}},
    {"name": "mail", "queue": "q", "args": {}}]}') \gset

CREATE FUNCTION random_order_call(number int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    known orders := (SELECT o FROM orders o WHERE saga_id = 'o' || number / 16 + (SELECT below(3)));
    wanted jsonb := (SELECT jsonb_agg(jsonb_build_object('sku', 'S' || below(3), 'quantity', 1 + below(2)))
                     FROM generate_series(0, below(2)));
    call text := ('{next,next,next,amend,amend,cancel}'::text[])[1 + below(6)];
    expected text := 'applied';
    answer text;
BEGIN
    IF known.saga_id IS NULL THEN
        known.saga_id := 'o' || number / 16 + 2;
        IF EXISTS (SELECT FROM orders WHERE saga_id = known.saga_id) THEN RETURN; END IF;
        call := 'start';
        expected := CASE WHEN fits(wanted) THEN 'RUNNING' ELSE 'CANCELLED' END;
        answer := (saga_start('order', known.saga_id, jsonb_build_object('items', wanted))).status;
        INSERT INTO orders VALUES (known.saga_id, CASE expected WHEN 'RUNNING' THEN 'pay' ELSE 'cancelled' END, wanted);
    ELSIF call = 'next' AND known.stage IN ('pay', 'ship', 'mail') THEN
        call := known.stage;
        answer := (saga_advance(known.saga_id, known.stage, 'succeeded')).disposition;
        UPDATE orders SET stage = CASE call WHEN 'pay' THEN 'ship' WHEN 'ship' THEN 'mail' ELSE 'done' END,
                          left_in_call = CASE call WHEN 'ship' THEN number ELSE left_in_call END
        WHERE saga_id = known.saga_id;
    ELSIF call = 'amend' AND known.stage IN ('pay', 'ship') AND wanted <> known.items THEN
        expected := CASE WHEN bool_and(l.quantity - coalesce(had.quantity, 0) <= greatest(free.quantity, 0))
                         THEN 'applied' ELSE 'refused' END
        FROM lines(wanted) l JOIN free USING (sku) LEFT JOIN lines(known.items) had USING (sku);
        answer := (saga_amend(known.saga_id, jsonb_build_object('items', wanted))).disposition;
        UPDATE orders SET items = wanted WHERE saga_id = known.saga_id AND expected = 'applied';
    ELSIF call = 'cancel' AND known.stage IN ('pay', 'ship') THEN
        answer := (saga_cancel(known.saga_id)).disposition;
        UPDATE orders SET stage = 'cancelled' WHERE saga_id = known.saga_id;
    ELSE
        RETURN;
    END IF;
    INSERT INTO seen VALUES (call, expected);
    RETURN QUERY SELECT format('call %s: %s of %s is %s, not %s', number, call, known, answer, expected)
    WHERE answer IS DISTINCT FROM expected;
END $$;

-- A count is of now, or of the moment before one of the last calls. Some are of the last one again.
CREATE FUNCTION random_count(number int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    of_sku text := 'S' || below(3);
    latest counted := (SELECT c FROM counted c WHERE sku = of_sku);
    given counted := (of_sku, greatest(number - below(2) * below(40), 1500), below(8)
        + (SELECT coalesce(sum(l.quantity), 0) FROM model, lines(items) l WHERE status = 'confirmed' AND sku = of_sku));
    kind text;
    answer bigint;
BEGIN
    IF random() < 0.15 AND (SELECT quantity FROM free WHERE sku = of_sku) > 0 THEN
        PERFORM saga_restock(of_sku, -1);
        UPDATE stocked SET quantity = quantity - 1 WHERE sku = of_sku;
        INSERT INTO written_off VALUES (of_sku, 1, number);
        RETURN;
    END IF;
    IF random() < 0.1 AND latest.sku IS NOT NULL THEN given := latest; END IF;
    kind := CASE WHEN given = latest THEN 'again' WHEN given.before_call < latest.before_call THEN 'outdated'
                 WHEN given.before_call < number THEN 'earlier' ELSE 'present' END;
    answer := saga_set_stock(of_sku, given.on_hand, began_at) FROM calls WHERE calls.number = given.before_call;
    IF kind IN ('earlier', 'present') THEN
        DELETE FROM counted WHERE sku = of_sku;
        INSERT INTO counted SELECT (given).*;
        UPDATE stocked SET quantity = given.on_hand
            + (SELECT coalesce(sum(l.quantity), 0) FROM orders, lines(items) l WHERE l.sku = of_sku AND left_in_call < given.before_call)
            - (SELECT coalesce(sum(w.quantity), 0) FROM written_off w WHERE w.sku = of_sku AND in_call >= given.before_call)
        WHERE sku = of_sku;
    END IF;
    INSERT INTO seen VALUES ('count', kind), ('count', CASE WHEN answer < 0 THEN 'short' ELSE 'enough' END);
    INSERT INTO seen SELECT 'count', 'before a pivot' FROM orders, lines(items) l
    WHERE kind = 'earlier' AND l.sku = of_sku AND left_in_call >= given.before_call;
    RETURN QUERY SELECT format('call %s: count %s gave %s', number, given, answer) FROM saga_stock
    WHERE sku = of_sku AND answer <> available - short;
END $$;

-- A hold past its time is in "reserved" until somebody takes its stock back.
CREATE VIEW wrong_stock AS
SELECT s.*, free.quantity FROM saga_stock s JOIN free USING (sku) JOIN stocked USING (sku)
WHERE s.available + s.reserved + s.confirmed - s.short <> stocked.quantity OR least(s.available, s.short) <> 0
   OR free.quantity <> s.available - s.short + (
        SELECT coalesce(sum(l.quantity), 0) FROM saga_holds h JOIN standing m USING (hold_id), lines(h.items) l
        WHERE l.sku = s.sku AND h.status = 'held' AND m.status = 'expired');

CREATE FUNCTION any_call(number int) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO calls VALUES (number, clock_timestamp() + current_setting('saga.time_shift')::interval);
    -- As buyers who meet on a SKU do.
    IF random() < 0.1 THEN
        SET LOCAL session_replication_role = replica;
        WITH moved AS (UPDATE saga.stock SET available = available - 1, stocked = stocked - 1
                       WHERE bucket = 0 AND available > 0 RETURNING sku)
        INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) SELECT sku, 1, 0, 0, 1 FROM moved;
        SET LOCAL session_replication_role = origin;
    END IF;
    CASE below(5)
        WHEN 0 THEN RETURN QUERY SELECT random_count(number);
        WHEN 1, 2 THEN RETURN QUERY SELECT random_order_call(number);
        ELSE RETURN QUERY SELECT random_call(number);
    END CASE;
    RETURN QUERY SELECT format('after call %s: %s', number, w) FROM wrong_stock w;
END $$;

SELECT is_empty('TABLE wrong_stock', 'the stock adds up');
SELECT is_empty(format('SELECT any_call(n) FROM generate_series(%s, %s) n', first, first + 299), 'with counts from ' || first)
FROM generate_series(1500, 2400, 300) first;

SELECT FROM saga_sweep(10000);
SELECT set_eq('SELECT sku, available - short AS free, available + reserved + confirmed - short FROM saga_stock',
              'SELECT sku, free.quantity::bigint AS free, stocked.quantity FROM free JOIN stocked USING (sku)', 'it still adds up');
SELECT is_empty($$SELECT FROM saga_health WHERE detail ~ 'do not add up'$$, 'as the health check agrees');
SELECT set_has('SELECT call || '' '' || answer FROM seen', $$SELECT unnest('{hold held, hold insufficient_stock, hold expired,
    hold released, hold confirmed, confirm confirmed, confirm lost, release released, release lost, renew held,
    renew insufficient_stock, start RUNNING, start CANCELLED, mail applied, amend applied, amend refused, cancel applied,
    count again, count outdated, count earlier, count present, count short, count enough,
    count before a pivot}'::text[])$$, 'every answer occurs');
SELECT finish();
