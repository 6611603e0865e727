SELECT json_build_object(
    'names', ARRAY(SELECT DISTINCT name FROM saga_definitions ORDER BY name),
    'labels', ARRAY(SELECT DISTINCT jsonb_object_keys(definition -> 'labels') FROM saga_definitions ORDER BY 1))
