CREATE TYPE plan AS ENUM ('free', 'team', 'business');

CREATE FUNCTION size_class(seats int) RETURNS text IMMUTABLE LANGUAGE plpgsql PARALLEL SAFE
AS $$ BEGIN RETURN CASE WHEN seats < 5 THEN 'small' WHEN seats < 50 THEN 'medium' ELSE 'large' END; END $$;

CREATE TABLE accounts AS
SELECT n AS id, initcap(word(n)) || ' Ltd' AS name, initcap(word(skew(n, 1, 30))) AS country
FROM generate_series(0, 1999) n;
ALTER TABLE accounts ADD PRIMARY KEY (id);

CREATE TABLE sales AS
SELECT n::bigint AS id, timestamptz '2024-01-01 00:00+00' + n * (interval '730 days' / :rows) AS created_at,
       skew(n, 2, 2000) AS account_id, draw(n, 3, 50000) AS user_id,
       word(draw(n, 3, 50000)) || '@' || word(draw(n, 3, 50000) % 200) || '.example' AS email,
       (ARRAY['paid', 'shipped', 'Refunded', 'cancelled', 'Open'])[1 + skew(n, 4, 5)] AS status,
       (enum_range(NULL::plan))[1 + skew(n, 5, 3)] AS plan,
       initcap(word(skew(n, 6, 400))) AS product,
       ((100 + skew(n, 7, 100000)) / 100.0)::numeric(12, 2) AS total,
       1 + skew(n, 8, 120) AS seats,
       skew(n, 9, 200000) / 100.0::float8 AS latency_ms,
       1704067200 + n::bigint * 63072000 / :rows AS logged_at,
       date '1950-01-01' + draw(draw(n, 3, 50000), 10, 20000) AS born_on,
       inet '10.0.0.0' + skew(n, 11, 5000) * 13 AS client,
       '/' || word(skew(n, 12, 12)) || '/' || skew(n, 13, 3000) || '/' || word(draw(n, 14, 4)) AS path,
       (ARRAY[word(skew(n, 15, 40)), word(40 + draw(n, 16, 10)), 'new'])[1:1 + draw(n, 17, 3)] AS tags,
       jsonb_build_object('source', word(skew(n, 18, 8)), 'trial', draw(n, 19, 9) = 0, 'items',
                          jsonb_build_array(jsonb_build_object('sku', word(skew(n, 20, 300)), 'n', 1 + draw(n, 21, 3)),
                                            jsonb_build_object('sku', word(draw(n, 22, 20)), 'n', 1))) AS properties
FROM generate_series(1, :rows) n;
