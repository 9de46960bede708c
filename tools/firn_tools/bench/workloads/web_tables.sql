-- Page views, 100 columns wide. A few columns are long texts with many values, and most are small codes.
-- draw(n, salt, size) is even from 0 to size - 1, and skew(...) favours the low values.
CREATE TABLE views AS
SELECT hashint8extended(n, 1) AS view_id,
       timestamp '2025-07-01' + n * (interval '30 days' / :rows) AS seen_at,
       (timestamp '2025-07-01' + n * (interval '30 days' / :rows))::date AS seen_on,
       skew(n, 2, 2000) AS site_id,
       hashint8extended(skew(n, 3, :rows / 4), 3) AS visitor_id,
       hashint4(skew(n, 3, :rows / 4) / 2) AS address,
       skew(n, 4, 300) AS region_id,
       'https://' || word(page % 900) || '.example/' || word(page / 7) || '/' || word(page) || '?id=' || page AS url,
       initcap(word(page)) || ' ' || word(page / 3) || ' – ' || initcap(word(page % 900)) AS title,
       CASE WHEN draw(n, 5, 5) = 0 THEN ''
            ELSE 'http' || repeat('s', source % 2) || '://' || repeat('www.', (source % 3 = 0)::int)
                 || word(source % 3000) || '.example/' || word(source) END AS referrer,
       hashint8extended(page, 6) AS url_hash,
       hashint8extended(source, 7) AS referrer_hash,
       CASE WHEN draw(n, 8, 7) > 0 THEN ''
            ELSE CASE phrase % 4 WHEN 0 THEN initcap(word(phrase)) ELSE word(phrase) END || ' ' || word(phrase / 11)
       END AS search_text,
       (CASE WHEN draw(n, 8, 7) > 0 THEN 0 ELSE 1 + skew(n, 9, 40) END)::smallint AS search_engine,
       (CASE WHEN draw(n, 10, 100) > 0 THEN 0 ELSE 1 + skew(n, 11, 18) END)::smallint AS campaign,
       CASE WHEN draw(n, 12, 16) > 0 THEN '' ELSE initcap(word(skew(n, 13, 150))) END AS phone_model,
       (320 * (1 + skew(n, 14, 8)))::smallint AS screen_width,
       (240 * (1 + skew(n, 15, 8)))::smallint AS screen_height,
       (draw(n, 16, 12) = 0)::int::smallint AS is_reload,
       (skew(n, 17, 9) - 1)::smallint AS channel,
       :codes
FROM generate_series(1, :rows) n,
     LATERAL (SELECT skew(n, 18, :rows / 3) AS page, skew(n, 19, :rows / 4) AS source,
                     skew(n, 20, :rows / 12) AS phrase OFFSET 0) drawn;
