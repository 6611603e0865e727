SELECT json_build_object(
    'backlog', ARRAY(SELECT b FROM saga_backlog b ORDER BY sagas DESC, definition, state),
    'health', ARRAY(SELECT h FROM saga_health h ORDER BY check_name),
    'at_risk', ARRAY(SELECT r FROM (SELECT situation, currency, count(DISTINCT root_id) AS orders, sum(amount)::text AS amount
                                    FROM saga_money_at_risk GROUP BY 1, 2, amount IS NULL ORDER BY 1, 2, amount IS NULL) r),
    'cases', (SELECT json_build_object('open', count(*), 'unowned', count(*) - count(owner))
              FROM saga_cases WHERE closed_at IS NULL))
