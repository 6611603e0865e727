\pset footer off

SELECT format('Timeline of o-%s: %s, %s', id, customer, reason) AS title
FROM orders JOIN saga_instances ON saga_id = 'o-' || id WHERE id = :first_order \gset
\C :title
SELECT h.version, round(extract(epoch FROM occurred_at - started_at), 2) AS seconds, command, event, h.state
FROM saga_history h JOIN saga_instances USING (saga_id)
WHERE saga_id = 'o-' || :first_order ORDER BY h.version;

\C 'Orders by state'
SELECT o.status AS state, reason, count(*) AS orders,
       to_char(sum(total) FILTER (WHERE o.currency = 'KRW'), '999,999,999,999') AS "KRW",
       to_char(sum(total) FILTER (WHERE o.currency = 'USD') / 100, '999,999,990.00') AS "USD"
FROM orders o JOIN saga_instances ON saga_id = 'o-' || id
GROUP BY 1, 2 ORDER BY 1 DESC, 3 DESC, 2;

\C 'Mishaps on the way'
SELECT command, CASE event WHEN 'unknown' THEN 'no clear answer' WHEN 'pending' THEN 'decided later'
                           ELSE 'tried again' END AS mishap, count(DISTINCT saga_id) AS orders
FROM saga_history WHERE event IN ('unknown', 'pending', 'retry')
GROUP BY 1, 2 ORDER BY 3 DESC, 1;
