-- A query's rows, each as its columns with spaces between them and "-" for NULL.
CREATE FUNCTION shows(query text, expected text[], what text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    got text[];
BEGIN
    EXECUTE format($query$SELECT ARRAY(SELECT (SELECT string_agg(coalesce(value, '-'), ' ')
                                               FROM json_each_text(to_json(result))) FROM (%s) result)$query$, query)
    INTO got;
    RETURN is(got, expected, what);
END $$;
