-- All views
SELECT count(*) FROM views;
-- Views from campaigns
SELECT count(*) FROM views WHERE campaign > 0;
-- Totals
SELECT count(*), sum(is_reload), avg(screen_height) FROM views;
-- Mean of a wide id
SELECT avg(visitor_id) FROM views;
-- Visitors
SELECT count(DISTINCT visitor_id) FROM views;
-- Different searches
SELECT count(DISTINCT search_text) FROM views;
-- First and last day
SELECT min(seen_on), max(seen_on) FROM views;
-- Campaigns
SELECT campaign, count(*) AS n FROM views WHERE campaign > 0 GROUP BY 1 ORDER BY n DESC, 1;
-- Regions by visitors
SELECT region_id, count(DISTINCT visitor_id) AS n FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Regions in detail
SELECT region_id, count(*) AS n, sum(is_reload), avg(screen_height), count(DISTINCT visitor_id)
FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Phones by visitors
SELECT phone_model, count(DISTINCT visitor_id) AS n FROM views WHERE phone_model <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Top searches
SELECT search_text, count(*) AS n FROM views WHERE search_text <> '' GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Searches by visitors
SELECT search_text, count(DISTINCT visitor_id) AS n FROM views WHERE search_text <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Searches by engine
SELECT search_engine, search_text, count(*) AS n FROM views WHERE search_text <> ''
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 12;
-- Busiest visitors
SELECT visitor_id, count(*) AS n FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Visitors and searches
SELECT visitor_id, search_text, count(*) AS n FROM views GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 12;
-- Visitors by minute
SELECT visitor_id, extract(minute FROM seen_at) AS minute, search_text, count(*) AS n FROM views
GROUP BY 1, 2, 3 ORDER BY n DESC, 1, 2, 3 LIMIT 12;
-- One visitor
SELECT count(*), max(seen_at) FROM views WHERE visitor_id = (SELECT min(visitor_id) FROM views WHERE site_id = 1999);
-- A word in the address
SELECT count(*) FROM views WHERE url LIKE '%kalo%';
-- Searches that led there
SELECT search_text, min(url), count(*) AS n FROM views WHERE url LIKE '%kalo%' AND search_text <> ''
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Searches by title
SELECT search_text, min(url), max(title), count(*) AS n, count(DISTINCT visitor_id) FROM views
WHERE title LIKE '%Kalo%' AND url NOT LIKE '%//kalo%' AND search_text <> '' GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Whole rows, first in time
SELECT * FROM views WHERE url LIKE '%kalo%' ORDER BY seen_at LIMIT 12;
-- Whole rows, by another column
SELECT * FROM views WHERE search_engine > 0 ORDER BY view_id LIMIT 12;
-- Latest searches
SELECT search_text FROM views WHERE search_text <> '' ORDER BY seen_at DESC LIMIT 12;
-- Searches from A
SELECT search_text FROM views WHERE search_text <> '' ORDER BY search_text LIMIT 12;
-- Searches by time and text
SELECT search_text FROM views WHERE search_text <> '' ORDER BY seen_on, search_text LIMIT 12;
-- Sites with long addresses
SELECT site_id, avg(length(url)) AS size, count(*) FROM views GROUP BY 1 HAVING count(*) > 2000
ORDER BY size DESC, 1 LIMIT 20;
-- Referring hosts
SELECT regexp_replace(referrer, '^[a-z]+://(?:www\.)?([^/]*)/.*$', '\1') AS host, avg(length(referrer)) AS size,
       count(*), min(referrer)
FROM views WHERE referrer <> '' GROUP BY 1 HAVING count(*) > 500 ORDER BY size DESC, 1 LIMIT 20;
-- Many sums
SELECT :sums FROM views;
-- Addresses by engine
SELECT search_engine, address, count(*) AS n, sum(is_reload), avg(screen_height) FROM views WHERE search_text <> ''
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 12;
-- A group for each row
SELECT view_id, address, count(*) AS n, sum(is_reload), avg(screen_height) FROM views
GROUP BY 1, 2 ORDER BY n DESC, 1 LIMIT 12;
-- Top pages
SELECT url, count(*) AS n FROM views GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- Neighbouring addresses
SELECT address, address / 256, address / 65536, count(*) AS n FROM views GROUP BY 1, 2, 3 ORDER BY n DESC, 1 LIMIT 12;
-- One site's pages
SELECT url, count(*) AS n FROM views
WHERE site_id = 0 AND seen_on BETWEEN '2025-07-03' AND '2025-07-28' AND is_reload = 0
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12;
-- One site's titles, further down
SELECT title, count(*) AS n FROM views WHERE site_id = 0 AND seen_on >= '2025-07-03' AND is_reload = 0
GROUP BY 1 ORDER BY n DESC, 1 LIMIT 12 OFFSET 600;
-- One site's traffic
SELECT channel, search_engine, CASE WHEN search_engine = 0 AND campaign = 0 THEN referrer ELSE '' END AS origin, url,
       count(*) AS n
FROM views WHERE site_id = 0 AND seen_on >= '2025-07-03' GROUP BY 1, 2, 3, 4 ORDER BY n DESC, 1, 2, 3, 4 LIMIT 12;
-- One site's screens
SELECT screen_width, screen_height, count(*) AS n FROM views WHERE site_id = 0 AND channel IN (-1, 5) AND is_reload = 0
GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 12;
-- One site by the minute
SELECT date_trunc('minute', seen_at) AS minute, count(*) FROM views
WHERE site_id = 0 AND seen_on BETWEEN '2025-07-11' AND '2025-07-12' GROUP BY 1 ORDER BY 1 LIMIT 12 OFFSET 600;
