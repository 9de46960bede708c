-- Metabase: revenue by month
SELECT CAST(DATE_TRUNC('month', "sales"."created_at") AS date) AS "created_at", SUM("sales"."total") AS "sum"
FROM "sales" GROUP BY CAST(DATE_TRUNC('month', "sales"."created_at") AS date) ORDER BY 1 ASC;
-- Metabase: weeks that start on Sunday
SELECT CAST((DATE_TRUNC('week', created_at + INTERVAL '1 day') + INTERVAL '-1 day') AS date) AS week, COUNT(*)
FROM sales GROUP BY 1 ORDER BY 1 ASC;
-- Metabase: day of the week
SELECT COALESCE(NULLIF((CAST(extract(dow FROM created_at) AS integer) + 1) % 7, 0), 7) AS day, COUNT(*)
FROM sales GROUP BY 1 ORDER BY 1 ASC;
-- Metabase: one day
SELECT status, COUNT(*) FROM sales WHERE CAST(created_at AS date) = DATE '2025-03-14' GROUP BY status ORDER BY status ASC;
-- Metabase: binned totals
SELECT FLOOR(total / 125.0) * 125.0 AS total, COUNT(*) FROM sales GROUP BY 1 ORDER BY 1 ASC;
-- Metabase: contains, whatever the case
SELECT COUNT(*) FROM sales WHERE LOWER(email) LIKE '%kalo%';
-- Metabase: median
SELECT product, PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY total) AS median FROM sales GROUP BY product ORDER BY product ASC;
-- Metabase: a part of a text
SELECT substring(email FROM '@([a-z]+)') AS domain, COUNT(*) FROM sales GROUP BY 1 ORDER BY 2 DESC, 1 ASC LIMIT 20;
-- Metabase: a filter's values
SELECT product FROM sales GROUP BY product ORDER BY product ASC LIMIT 1000;
-- Metabase: by a joined table
SELECT a.country, COUNT(DISTINCT s.user_id), SUM(s.total) FROM sales s LEFT JOIN accounts a ON s.account_id = a.id
GROUP BY a.country ORDER BY a.country ASC;
-- Superset: a label for each month
SELECT to_char(created_at, 'YYYY-MM') AS month, status, sum(total) FROM sales GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 10000;
-- Superset: heat map
SELECT to_char(created_at, 'Dy') AS day, to_char(created_at, 'HH24') AS hour, count(*) FROM sales GROUP BY 1, 2 ORDER BY 1, 2;
-- Superset: a range of time
SELECT DATE_TRUNC('day', created_at) AS day, count(*) FROM sales
WHERE created_at >= TO_TIMESTAMP('2025-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
  AND created_at < TO_TIMESTAMP('2025-04-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US') GROUP BY 1 ORDER BY 1;
-- Superset: seconds since 1970
SELECT DATE_TRUNC('quarter', (timestamp 'epoch' + logged_at * interval '1 second')) AS quarter, count(*) FROM sales
GROUP BY 1 ORDER BY 1;
-- Superset: histogram
SELECT width_bucket(latency_ms, 0, 2000, 25) AS bin, count(*) FROM sales GROUP BY 1 ORDER BY 1;
-- Superset: box plot
SELECT plan, percentile_cont(ARRAY[0.25, 0.5, 0.75]) WITHIN GROUP (ORDER BY latency_ms), min(latency_ms), max(latency_ms)
FROM sales GROUP BY plan ORDER BY plan;
-- Superset: rows in order of a text
SELECT id, email, product, total FROM sales ORDER BY email DESC, id LIMIT 100;
-- Superset: ages
SELECT date_part('year', age(created_at, born_on)) AS age, count(*) FROM sales GROUP BY 1 ORDER BY 1;
-- Superset: tags
SELECT tag, count(*) FROM sales, unnest(tags) AS tag GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 25;
-- Superset: the commonest value
SELECT status, mode() WITHIN GROUP (ORDER BY product) FROM sales GROUP BY 1 ORDER BY 1;
-- Grafana: buckets of time
SELECT floor(extract(epoch FROM created_at) / 3600) * 3600 AS "time", count(*) FROM sales
WHERE created_at BETWEEN '2025-06-01T00:00:00Z' AND '2025-09-01T00:00:00Z' GROUP BY 1 ORDER BY 1;
-- Grafana: a column of seconds
SELECT date_trunc('day', to_timestamp(logged_at)) AS "time", max(latency_ms) FROM sales GROUP BY 1 ORDER BY 1;
-- Grafana: the 95th percentile
SELECT date_bin('1 day', created_at, '2024-01-01') AS "time", percentile_disc(0.95) WITHIN GROUP (ORDER BY latency_ms)
FROM sales GROUP BY 1 ORDER BY 1;
-- Grafana: a variable as a pattern
SELECT date_trunc('week', created_at) AS "time", count(*) FROM sales WHERE path ~ '^/(ba|ka|lo)/[0-9]+/' GROUP BY 1 ORDER BY 1;
-- Grafana: routes
SELECT regexp_replace(path, '[0-9]+', ':id', 'g') AS route, count(*), max(latency_ms) FROM sales GROUP BY 1 ORDER BY 1;
-- Grafana: a subnet
SELECT host(client) AS host, count(*) FROM sales WHERE client <<= '10.0.16.0/20' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;
-- Grafana: networks
SELECT network(set_masklen(client, 20)) AS network, count(*) FROM sales GROUP BY 1 ORDER BY 1;
-- Grafana: local days
SELECT (created_at AT TIME ZONE 'America/New_York')::date AS "time", sum(total) FROM sales
WHERE created_at AT TIME ZONE 'America/New_York' >= '2025-11-01' GROUP BY 1 ORDER BY 1;
-- Grafana: a property
SELECT date_trunc('month', created_at) AS "time", count(*) FROM sales WHERE properties @> '{"source": "ka", "trial": true}'
GROUP BY 1 ORDER BY 1;
-- Grafana: a series for each number
SELECT seats::text AS metric, created_at::date::text AS day, count(*) FROM sales
WHERE extract(year FROM created_at) = 2025 AND seats <= 3 GROUP BY 1, 2 ORDER BY 1, 2;
-- dbt: what is new
SELECT count(*), sum(total) FROM sales
WHERE created_at > (SELECT max(created_at) - interval '3 days' FROM sales);
-- dbt: a surrogate key is unique
SELECT count(*) FROM (
  SELECT md5(cast(coalesce(cast(id AS text), '_null_') || '-' || coalesce(cast(created_at AS text), '_null_') AS text)) AS key
  FROM sales GROUP BY 1 HAVING count(*) > 1) repeated;
-- dbt: accepted values
WITH all_values AS (SELECT status AS value_field, count(*) AS n_records FROM sales GROUP BY status)
SELECT * FROM all_values WHERE value_field NOT IN ('paid', 'shipped', 'Open') ORDER BY 1;
-- dbt: relationships
SELECT count(*) FROM (SELECT account_id AS from_field FROM sales WHERE account_id IS NOT NULL) child
LEFT JOIN (SELECT id AS to_field FROM accounts) parent ON child.from_field = parent.to_field WHERE parent.to_field IS NULL;
-- dbt: the latest row of each user
SELECT status, count(*) FROM (
  SELECT status, row_number() OVER (PARTITION BY email ORDER BY created_at DESC) AS rn FROM sales) ranked
WHERE rn = 1 GROUP BY 1 ORDER BY 1;
-- dbt: a list of values
SELECT account_id, string_agg(DISTINCT status, ', ' ORDER BY status) FROM sales GROUP BY 1 ORDER BY 1;
-- dbt: first touch
SELECT first_product, count(*) FROM (
  SELECT (array_agg(product ORDER BY created_at))[1] AS first_product FROM sales GROUP BY user_id) users
GROUP BY 1 ORDER BY 1;
-- dbt: items in JSON
SELECT item ->> 'sku' AS sku, sum((item ->> 'n')::int) FROM sales CROSS JOIN LATERAL jsonb_array_elements(properties -> 'items') item
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20;
-- dbt: a function of the project's own
SELECT size_class(seats), plan, count(*), sum(total) FROM sales GROUP BY 1, 2 ORDER BY 1, 2;
-- dbt: cleaned names
SELECT initcap(lower(trim(status))) AS status, lpad(seats::text, 3, '0') AS seats, count(*) FROM sales GROUP BY 1, 2 ORDER BY 1, 2;
