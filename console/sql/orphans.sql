-- The orphans after the one that $1 and $2 name. $3 is a part of an effect id or a reference.
WITH matching AS (
    SELECT *, coalesce((effect_id, coalesce(reference, '')) <= ($1, coalesce($2, '')), false) AS is_behind,
           json_build_object('after_id', effect_id, 'after_reference', reference) AS place
    FROM saga_orphans
    WHERE $3 IS NULL OR strpos(lower(concat(effect_id, ' ', reference)), lower(btrim($3) COLLATE "C")) > 0
), ahead AS (
    SELECT * FROM matching WHERE NOT is_behind ORDER BY effect_id, reference NULLS FIRST LIMIT 50
)
SELECT json_build_object(
    'rows', ARRAY(SELECT a FROM ahead a),
    'ahead', count(*) FILTER (WHERE NOT is_behind), 'behind', count(*) FILTER (WHERE is_behind),
    'next', (SELECT place FROM ahead OFFSET 49),
    'previous', (SELECT place FROM matching WHERE is_behind
                 ORDER BY effect_id DESC, reference DESC NULLS LAST OFFSET 50 LIMIT 1))
FROM matching
