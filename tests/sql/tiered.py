"""A table of orders, a day apart, that is tiered in place beside its heap twin."""

# Orders up to this id are older than the policy's 30 days.
LAST_OLD = 970
ORDERS = """
    CREATE TABLE customers (id int PRIMARY KEY, name text);
    CREATE TABLE orders (id bigint PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE, at timestamptz,
                         code text UNIQUE, total numeric, n int, tags text[], doc json);
    CREATE INDEX ON orders (customer);
    CREATE INDEX ON orders USING gin (tags);
    CREATE INDEX ON orders USING brin (n);
    INSERT INTO customers SELECT i, 'c' || i FROM generate_series(0, 49) i;
    INSERT INTO orders SELECT i, i % 50, date_trunc('hour', now()) - (1000.5 - i) * interval '24 hours', 'o' || i,
                              round(i / 20.0, i % 4), i, ARRAY['t' || i % 7], json_build_object('i', i)
    FROM generate_series(1, 1000) i;
    ANALYZE customers, orders"""
POLICY = "SELECT firn.add_archive_policy('{}', older_than => '30 days', time_column => 'at'{})"


def tier(session, table="orders", arguments=""):
    session.run(POLICY.format(table, arguments))
    session.run("SELECT firn.flush(%s)", table)


def tiered_twins(twins, sql=ORDERS, arguments=""):
    """Both get heap tables, in one transaction so that their times agree."""
    twins.ice.run("RESET default_table_access_method")
    twins.db.run(f"SET search_path = heap; {sql}; SET search_path = ice; {sql}; RESET search_path")
    tier(twins.ice, arguments=arguments)
    return twins


def status(db, table="ice.orders"):
    """How many rows are archived, due, and due but not archivable."""
    columns = "archived_rows, due_rows, unarchivable_rows"
    return db.rows(f"SELECT {columns} FROM firn.tiered_tables WHERE table_name = %s::regclass", table)[0]
