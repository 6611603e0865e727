-- The backend's own processor time, which other work on the machine hardly changes.
CREATE FUNCTION cpu_ms() RETURNS numeric LANGUAGE sql
RETURN split_part(pg_read_file('/proc/self/schedstat'), ' ', 1)::numeric / 1e6;

-- The mean over half a second of runs, each planned anew.
CREATE FUNCTION mean_ms(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    began numeric := cpu_ms();
    runs int := 0;
BEGIN
    WHILE cpu_ms() < began + 500 LOOP
        EXECUTE format('SELECT array_agg(result) FROM (%s) result', query);
        runs := runs + 1;
    END LOOP;
    RETURN round((cpu_ms() - began) / runs, 1);
END $$;
