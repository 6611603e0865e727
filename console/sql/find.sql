-- The ids and beginnings of ids that a person may mean by $1, whatever its case and punctuation, and with or
-- without a prefix such as "o-". Every step is a probe of the primary key, so the number of sagas does not matter.
WITH RECURSIVE typed (bare) AS (
    SELECT regexp_replace($1, '[-_/:.,#~>|+()[:space:]]', '', 'g')
), kinds (saga_id, number) AS (
    -- One id for each text that ids have before their first digit.
    SELECT (SELECT saga_id FROM saga_instances ORDER BY saga_id LIMIT 1), 1
    UNION ALL
    SELECT (SELECT i.saga_id FROM saga_instances i
            WHERE i.saga_id > regexp_replace(k.saga_id, '[0-9].*', ':') ORDER BY i.saga_id LIMIT 1), number + 1
    FROM kinds k WHERE k.saga_id IS NOT NULL AND number < 100
), recent AS (
    -- Random ids can use up those hundred, and a prefix can have digits of its own.
    (SELECT saga_id FROM saga_instances WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT 500)
    UNION ALL
    (SELECT saga_id FROM saga_instances WHERE NOT finished LIMIT 500)
), prefixes (prefix) AS (
    SELECT '' COLLATE "C"
    UNION
    SELECT substring(saga_id FROM '^[^0-9]*') FROM kinds
    UNION
    (SELECT prefix
     FROM recent, unnest(ARRAY['^[^0-9]*', '^[^-_/:.#]*[-_/:.#]', '^.*[-_/:.#]']) pattern,
          substring(split_part(saga_id, '~>', 1) FROM pattern) prefix
     GROUP BY prefix ORDER BY count(*) DESC, prefix LIMIT 30)
), walk (beginning, rest, is_open) AS (
    -- Takes the next typed character in either case, or punctuation, as long as some id begins so.
    SELECT prefix, bare, prefix = '' FROM prefixes, typed WHERE bare <> '' AND length(bare) <= 200
    UNION
    SELECT longer, CASE WHEN place <= 3 THEN substr(rest, 2) ELSE rest END, true
    FROM walk,
         unnest(ARRAY[left(rest, 1), lower(left(rest, 1)), upper(left(rest, 1))]
                || CASE WHEN is_open THEN string_to_array('-_/:.,#~>|+() ', NULL) END) WITH ORDINALITY next (letter, place),
         LATERAL (SELECT beginning || letter) l (longer)
    WHERE rest <> ''
      AND starts_with((SELECT saga_id FROM saga_instances WHERE saga_id >= longer ORDER BY saga_id LIMIT 1), longer)
), meant AS (
    SELECT DISTINCT beginning FROM walk WHERE rest = '' ORDER BY beginning LIMIT 50
), literal AS (
    SELECT beginning, place FROM unnest(ARRAY[$1, btrim($1)]) WITH ORDINALITY t (beginning, place)
    WHERE beginning <> ''
      AND starts_with((SELECT saga_id FROM saga_instances WHERE saga_id >= beginning ORDER BY saga_id LIMIT 1), beginning)
)
SELECT json_build_object(
    'exact', (SELECT beginning FROM literal WHERE (SELECT true FROM saga_instances WHERE saga_id = beginning)
              ORDER BY place LIMIT 1),
    'whole', ARRAY(SELECT beginning FROM meant WHERE (SELECT true FROM saga_instances WHERE saga_id = beginning)
                   UNION
                   SELECT saga_id FROM saga_instances WHERE reference = (TABLE typed)
                   ORDER BY 1),
    'beginnings', CASE WHEN EXISTS (TABLE literal) THEN ARRAY(SELECT beginning COLLATE "C" FROM literal ORDER BY place LIMIT 1)
                       ELSE ARRAY(TABLE meant) END)
