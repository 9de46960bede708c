-- What 0.3 has added to the things that pg_firn stores. It runs after recipe.sql, and has twins in the same way.

-- Keys, with rows in files and in the buffer, and tombstones that a compaction has moved.
CREATE TABLE heap.customers (id int PRIMARY KEY, email text, visits int);
CREATE TABLE ice.customers (id int PRIMARY KEY, email text, visits int) USING iceberg WITH (flush_interval = '1 year');
CREATE TABLE heap.purchases (id uuid PRIMARY KEY, customer int REFERENCES heap.customers ON DELETE CASCADE);
CREATE TABLE ice.purchases (id uuid PRIMARY KEY, customer int REFERENCES ice.customers ON DELETE CASCADE)
USING iceberg WITH (flush_interval = '1 year', format_version = 3);
CALL on_both('CREATE UNIQUE INDEX ON @customers (lower(email))');
CALL on_both('CREATE INDEX ON @purchases (customer)');
CALL on_both($$INSERT INTO @customers SELECT i, 'Name' || i, 1 FROM generate_series(1, 200) i$$);
CALL on_both('INSERT INTO @purchases SELECT md5(i::text)::uuid, i % 200 + 1 FROM generate_series(1, 400) i');
SELECT firn.flush('ice.customers'), firn.flush('ice.purchases');
CALL on_both('DELETE FROM @customers WHERE id = 3');
SELECT firn.flush('ice.customers'), firn.flush('ice.purchases');
SELECT FROM ice.customers WHERE id = 4 FOR UPDATE;
VACUUM FULL ice.customers;
CALL on_both('DELETE FROM @customers WHERE id % 50 = 0');
CALL on_both('UPDATE @customers SET visits = 2 WHERE id % 30 = 0');
CALL on_both($$INSERT INTO @customers VALUES (201, 'Buffered', 0)$$);
SELECT FROM ice.customers WHERE id = 5 FOR SHARE;

-- A published table that is tiered in place. It has archived rows, recent ones, one that Iceberg cannot hold, and
-- archived rows that have changed since.
CREATE TABLE heap.orders (id int PRIMARY KEY, placed date, total numeric);
INSERT INTO heap.orders SELECT i, date '2020-01-01' + i, round(i / 4.0, i % 4) FROM generate_series(1, 300) i;
INSERT INTO heap.orders VALUES (301, '2020-01-01', 'NaN'), (302, '2900-01-01', 1.50);
CREATE TABLE ice.orders (LIKE heap.orders INCLUDING INDEXES);
INSERT INTO ice.orders TABLE heap.orders;
SET client_min_messages = error;
CREATE PUBLICATION orders FOR TABLE ice.orders;
RESET client_min_messages;
SELECT firn.add_archive_policy('ice.orders', older_than => '30 days', time_column => 'placed', run_every => '500 years');
SELECT firn.flush('ice.orders');
ALTER TABLE ice.orders SET (flush_interval = '1 year');
CALL on_both($$UPDATE @orders SET placed = '2900-01-02' WHERE id = 7$$);
CALL on_both('DELETE FROM @orders WHERE id = 8');

-- A secret of the REST catalog, which is kept here so that a test can show it.
CREATE TABLE rest_secret AS SELECT firn.create_rest_secret('postgres') AS secret;
