-- A shop. Only the last table, the steps of each delivery, is large enough to be in Iceberg.
CREATE TABLE buyers AS
SELECT n AS buyer_id, initcap(word(n)) || ' ' || initcap(word(n / 3 + 50)) AS name,
       initcap(word(skew(n, 1, 40))) AS country, date '1950-01-01' + draw(n, 2, 20000) AS born_on
FROM generate_series(1, :rows / 500) n;
ALTER TABLE buyers ADD PRIMARY KEY (buyer_id);

CREATE TABLE articles AS
SELECT n AS article_id, initcap(word(n + 7000)) AS name, word(draw(n, 3, 25)) AS shelf,
       ((100 + skew(n, 4, 50000)) / 100.0)::numeric(10, 2) AS price
FROM generate_series(1, 5000) n;
ALTER TABLE articles ADD PRIMARY KEY (article_id);

CREATE TABLE purchases AS
SELECT n AS purchase_id, 1 + skew(n, 5, :rows / 500) AS buyer_id,
       timestamp '2025-01-01' + n * (interval '360 days' / (:rows / 20)) AS placed_at
FROM generate_series(1, :rows / 20) n;
ALTER TABLE purchases ADD PRIMARY KEY (purchase_id);
CREATE INDEX ON purchases (buyer_id);

CREATE TABLE lines AS
SELECT purchase_id, 1 + (skew(purchase_id, 6, 5000) + 37 * line) % 5000 AS article_id,
       1 + skew(purchase_id + line, 7, 6) AS quantity
FROM purchases, generate_series(0, draw(purchase_id, 8, 4)) line;
ALTER TABLE lines ADD PRIMARY KEY (purchase_id, article_id);

CREATE TABLE steps AS
SELECT purchase_id, step, placed_at + step * interval '5 hours' + draw(purchase_id * 20 + step, 9, 3600) * interval '1 s' AS done_at,
       CASE WHEN step = 0 THEN 'placed' WHEN step < 19 THEN (ARRAY['packed', 'sent', 'arrived', 'held'])[1 + step % 4]
            WHEN draw(purchase_id, 10, 20) = 0 THEN 'returned' ELSE 'delivered' END AS kind,
       (draw(purchase_id * 20 + step, 11, 50) / 10.0)::real AS rating,
       initcap(word(skew(purchase_id + step, 12, 60))) AS carrier,
       jsonb_build_object('depot', initcap(word(skew(purchase_id + step, 13, 30))), 'weight', draw(purchase_id, 14, 900),
                          'flags', (ARRAY['[]', '["late"]', '["fragile"]', '["late", "urgent"]'])
                                   [1 + skew(purchase_id * 20 + step, 15, 4)]::jsonb) AS details
FROM purchases, generate_series(0, 19) step ORDER BY done_at;
