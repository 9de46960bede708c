-- Parcels sent from a depot, by day
SELECT date_trunc('day', done_at) AS day, count(*) FROM steps
WHERE done_at >= '2025-05-01' AND done_at < '2025-06-01' AND kind = 'sent' AND (details ->> 'depot') = 'Ba' GROUP BY 1 ORDER BY 1;
-- Late and urgent, by week
SELECT date_trunc('week', done_at) AS week, count(*) FROM steps
WHERE done_at >= '2025-03-01' AND done_at < '2025-06-01' AND details @> '{"flags": ["late", "urgent"]}' GROUP BY 1 ORDER BY 1;
-- Heaviest parcels of a month
SELECT purchase_id, max((details ->> 'weight')::int) AS weight FROM steps WHERE done_at >= '2025-08-01' AND done_at < '2025-09-01'
GROUP BY 1 ORDER BY weight DESC, 1 LIMIT 10;
-- One purchase's history
SELECT step, done_at, kind, carrier FROM steps WHERE purchase_id = 4711 ORDER BY step;
-- One purchase's last step
SELECT kind, done_at FROM steps WHERE purchase_id = 4711 ORDER BY done_at DESC LIMIT 1;
-- The newest steps
SELECT purchase_id, step, done_at FROM steps ORDER BY done_at DESC, 1, 2 LIMIT 20;
-- The last step of a day's purchases
SELECT DISTINCT ON (purchase_id) purchase_id, kind FROM steps WHERE done_at >= '2025-04-10' AND done_at < '2025-04-11'
ORDER BY purchase_id, done_at DESC;
-- Returns by carrier
SELECT carrier, count(*) FILTER (WHERE kind = 'returned'), count(*) FROM steps WHERE step = 19 GROUP BY 1 ORDER BY 1;
-- Hours between steps
SELECT kind, max(gap) FROM (
  SELECT kind, extract(epoch FROM done_at) - lag(extract(epoch FROM done_at)) OVER (PARTITION BY purchase_id ORDER BY step) AS gap
  FROM steps WHERE done_at >= '2025-02-01' AND done_at < '2025-02-15') gaps GROUP BY 1 ORDER BY 1;
-- Median rating by month
SELECT date_trunc('month', done_at) AS month, percentile_cont(0.5) WITHIN GROUP (ORDER BY rating) FROM steps
WHERE kind = 'delivered' GROUP BY 1 ORDER BY 1;
-- Has a buyer had a return?
SELECT EXISTS (SELECT 1 FROM steps JOIN purchases USING (purchase_id) WHERE buyer_id = 77 AND kind = 'returned');
-- One buyer's deliveries
SELECT purchase_id, done_at FROM steps JOIN purchases USING (purchase_id) WHERE buyer_id = 77 AND kind = 'delivered' ORDER BY 1;
-- Buyers with most deliveries
SELECT b.buyer_id, b.name, count(*) AS n FROM buyers b JOIN purchases USING (buyer_id) JOIN steps USING (purchase_id)
WHERE kind = 'delivered' AND done_at >= '2025-01-01' AND done_at < '2025-07-01' GROUP BY 1, 2 ORDER BY n DESC, 1 LIMIT 10;
-- Returns by country
SELECT country, count(*) FROM steps JOIN purchases USING (purchase_id) JOIN buyers USING (buyer_id)
WHERE kind = 'returned' GROUP BY 1 ORDER BY 1;
-- Best sellers of a week
SELECT a.article_id, a.name, sum(quantity * price) AS sold FROM steps JOIN lines USING (purchase_id)
JOIN articles a USING (article_id) WHERE kind = 'delivered' AND done_at >= '2025-06-02' AND done_at < '2025-06-09'
GROUP BY 1, 2 ORDER BY sold DESC, 1 LIMIT 10;
-- Returned value by shelf
SELECT shelf, sum(quantity * price) FROM steps JOIN lines USING (purchase_id) JOIN articles USING (article_id)
WHERE kind = 'returned' GROUP BY 1 ORDER BY 1;
-- Sales by country and shelf
SELECT country, shelf, sum(quantity * price) AS sold FROM steps JOIN purchases USING (purchase_id)
JOIN buyers USING (buyer_id) JOIN lines USING (purchase_id) JOIN articles USING (article_id)
WHERE kind = 'delivered' AND done_at >= '2025-10-01' AND done_at < '2025-11-01' GROUP BY ROLLUP (1, 2) ORDER BY sold DESC, 1, 2 LIMIT 30;
-- Purchases of a month with no delivery
SELECT count(*) FROM purchases p WHERE placed_at >= '2025-03-01' AND placed_at < '2025-04-01'
AND NOT EXISTS (SELECT 1 FROM steps s WHERE s.purchase_id = p.purchase_id AND kind = 'delivered');
-- Slowest deliveries
SELECT purchase_id, extract(epoch FROM done_at - placed_at) AS seconds FROM steps JOIN purchases USING (purchase_id)
WHERE kind = 'delivered' AND done_at >= '2025-11-01' ORDER BY seconds DESC, 1 LIMIT 10;
-- Ratings by the buyers' age
SELECT extract(year FROM born_on) >= 1980 AS is_young, count(*), max(rating) FROM steps
JOIN purchases USING (purchase_id) JOIN buyers USING (buyer_id) WHERE step = 19 AND done_at >= '2025-07-01'
GROUP BY 1 ORDER BY 1;
