-- The ids that have one of the beginnings in $13, in order.
, ranges AS (
    SELECT first COLLATE "C",
           -- The greatest character that the encoding can name.
           first || chr(CASE WHEN getdatabaseencoding() = 'UTF8' THEN 1114111
                             WHEN pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) = 1 THEN 255
                             ELSE 127 END) AS last
    FROM unnest($13::text[]) first
    WHERE NOT EXISTS (SELECT FROM unnest($13::text[]) shorter WHERE shorter <> first AND starts_with(first, shorter))
), listed AS NOT MATERIALIZED (
    SELECT * FROM matching WHERE $1 IS DISTINCT FROM 'unfinished' OR NOT finished
), ahead AS (
    SELECT found.* FROM (SELECT * FROM ranges ORDER BY first) r,
         LATERAL (SELECT * FROM listed WHERE saga_id BETWEEN first AND last AND ($10 IS NULL OR saga_id > $10)
                  ORDER BY saga_id LIMIT 10001) found
    LIMIT 10001
), behind AS (
    SELECT found.* FROM (SELECT * FROM ranges ORDER BY first DESC) r,
         LATERAL (SELECT * FROM listed WHERE saga_id BETWEEN first AND last AND saga_id <= $10
                  ORDER BY saga_id DESC LIMIT 10001) found
    LIMIT 10001
)
