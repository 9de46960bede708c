"""An application with keys, triggers and a subscriber lives through all of tiering, beside a heap twin."""

import itertools
import os
import random
import signal
from collections import Counter

from harness import Database, in_any_order, wait_until
from safety.workload import repeating

# Orders are tiered in place, and their events by partition. `audit` shows which triggers have fired.
TABLES = """
    CREATE TABLE customers (id int PRIMARY KEY, spent numeric NOT NULL);
    CREATE TABLE orders (id int PRIMARY KEY, customer int NOT NULL REFERENCES customers, at timestamptz NOT NULL,
                         total numeric NOT NULL, quantity int, details json, code text UNIQUE);
    CREATE INDEX ON orders (customer);
    CREATE TABLE events (id int, day date, "order" int REFERENCES orders ON DELETE CASCADE, PRIMARY KEY (id, day))
      PARTITION BY RANGE (day);
    CREATE TABLE events_old PARTITION OF events FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
    CREATE TABLE events_new PARTITION OF events FOR VALUES FROM ('2002-01-01') TO ('2200-01-01');
    CREATE TABLE audit ("order" int, action text, total numeric)"""
LOAD = """
    INSERT INTO customers SELECT i, 0 FROM generate_series(0, 19) i;
    CREATE FUNCTION book() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
      UPDATE customers SET spent = spent + coalesce(NEW.total, 0) - coalesce(OLD.total, 0)
      WHERE id = coalesce(NEW.customer, OLD.customer);
      INSERT INTO audit VALUES (coalesce(NEW.id, OLD.id), TG_OP, OLD.total);
      RETURN NULL;
    END $$;
    INSERT INTO orders SELECT i, i % 20, CASE WHEN i < 2900 THEN date '2001-06-01' ELSE date '2100-01-01' END,
                              i * 0.50, 1, json_build_object('i', i), 'o' || i FROM generate_series(1, 3000) i;
    INSERT INTO events SELECT id, at, id FROM orders;
    CREATE TRIGGER book AFTER INSERT OR UPDATE OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION book()"""
NAMES = ("customers", "orders", "events", "audit")
# A killed process or engine. Nothing else may fail.
KILLED = {None, "57P01", "57P02", "58000"}
MIGRATIONS = [
    'ALTER COLUMN "quantity" TYPE bigint USING "quantity"::bigint',
    "ALTER details TYPE jsonb USING details::jsonb",
    "ADD tags text[] DEFAULT '{}'",
]


class Application:
    def __init__(self, db, seed):
        self.db, self.rng, self.ids, self.done = db, random.Random(seed), itertools.count(10_000), Counter()

    def step(self, session, rng):
        """One transaction changes both schemas, so a kill leaves them alike."""
        new, old = next(self.ids), rng.randrange(1, 3001)
        day = rng.choice(["'2001-06-01'", "'2100-01-01'"])
        kind, sql = rng.choice(
            [
                ("order", f"""INSERT INTO orders (id, customer, at, total, code)
                              VALUES ({new}, {new % 20}, {day}, 10.50, 'o{new}');
                              INSERT INTO events VALUES ({new}, {day}, {new})"""),
                ("change", f"UPDATE orders SET total = total + 0.10, quantity = quantity + 1 WHERE id = {old}"),
                ("move", f"UPDATE events SET day = {day} WHERE id = {old}"),
                ("cancel", f"DELETE FROM orders WHERE id = {old}"),
                ("upsert", f"""INSERT INTO orders AS o (id, customer, at, total, code)
                               VALUES ({new}, 0, {day}, 1, 'o{old}')
                               ON CONFLICT (code) DO UPDATE SET total = o.total * 1.0"""),
            ]
        )  # fmt: skip
        session.run(f"SET LOCAL search_path = app; {sql}; SET LOCAL search_path = twin; {sql}")
        return kind

    def beside(self, work, expected_errors=frozenset()):
        with repeating(self.db, [(self.step, 0)], self.rng, self.done, expected_errors):
            self.wait_for_steps()
            work()
            if not expected_errors:
                self.wait_for_steps()

    def wait_for_steps(self):
        enough = self.done.total() + 15
        wait_until(lambda: self.done.total() > enough)


def assert_alike(*places):
    for name in NAMES:
        first, *others = (in_any_order(db.rows(f"SELECT t::text FROM {schema}.{name} t")) for db, schema in places)
        assert all(other == first for other in others), name


def test_through_tiering_kills_migrations_a_dump_and_the_way_back(link, second_cluster):
    db, subscriber = link.source, link.target
    for schema in ("twin", "app"):
        db.run(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {TABLES}; {LOAD}")
    db.run("ALTER DATABASE " + db.name + " SET firn.allow_rewrite = on; ALTER TABLE audit REPLICA IDENTITY FULL")
    db.run("CREATE PUBLICATION pub FOR TABLES IN SCHEMA app WITH (publish_via_partition_root); RESET search_path")
    subscriber.run(f"CREATE SCHEMA app; SET search_path = app; {TABLES}")
    subscriber.run(link.subscribe)
    application = Application(db, seed=0)

    def check():
        link.catch_up()
        assert_alike((db, "twin"), (db, "app"), (subscriber, "app"))

    def tier():
        db.run("SELECT firn.add_archive_policy('app.orders', '30 days', time_column => 'at', run_every => '1 ms')")
        db.run("SELECT firn.add_archive_policy('app.events', '30 days', attach => true)")
        wait_until(lambda: db.value("SELECT bool_and(last_run IS NOT NULL) FROM firn.archive_policies"))

    application.beside(tier)
    assert db.column("SELECT last_error FROM firn.archive_policies") == [None, None]
    assert db.value("SELECT archived_rows FROM firn.tiered_tables") > 2000
    assert db.value("SELECT count(*) FROM app.events_archive") > 2000
    check()

    def kill_during_a_move(victim):
        db.run("SET search_path = app; UPDATE orders SET quantity = 2 WHERE id = 1")
        db.run("SET search_path = twin; UPDATE orders SET quantity = 2 WHERE id = 1; RESET search_path")
        mover = """SELECT min(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND backend_type ~ '^pg_firn' AND backend_xid IS NOT NULL"""
        pids = []
        wait_until(lambda: pids.append(db.value(mover)) or pids[-1])
        os.kill(second_cluster.engine_pid() if victim == "engine" else pids[-1], signal.SIGKILL)

    for victim in ("engine", "mover"):
        starts = second_cluster.log().count("ready to accept connections")
        application.beside(lambda victim=victim: kill_during_a_move(victim), KILLED)
        if victim == "mover":
            wait_until(lambda starts=starts: second_cluster.log().count("ready to accept connections") > starts)
        db.reconnect_when_up()
        wait_until(lambda: db.value("SELECT count(*) FROM pg_replication_slots WHERE active"))
        link.log_start = len(subscriber.cluster.log())
        check()

    for change in MIGRATIONS:
        subscriber.run(f"ALTER TABLE app.orders {change}")
        # In the application's order, or the two would deadlock as on heap.
        application.beside(
            lambda change=change: db.run(f"ALTER TABLE app.orders {change}; ALTER TABLE twin.orders {change}")
        )
    check()

    copy = Database(second_cluster, f"{db.name}_copy")
    copy.run("DROP EXTENSION pg_firn")
    copy.psql(input=db.dump())
    assert_alike((db, "twin"), (copy, "app"))
    wait_until(lambda: copy.value("SELECT archived_rows FROM firn.tiered_tables") > 2000)
    application.db = copy
    application.beside(lambda: None)
    application.db = db
    assert_alike((copy, "twin"), (copy, "app"))
    copy.drop()

    def come_back():
        db.run("CALL firn.restore_table('app.orders')")
        db.run("SELECT firn.remove_archive_policy('app.events')")
        db.run("SELECT firn.restore_partition('app.events', '2001-01-01', '2002-01-01')")

    application.beside(come_back)
    assert db.rows("SELECT count(*) FROM app.events_archive UNION ALL SELECT count(*) FROM firn.tiered_tables") == [
        (0,),
        (0,),
    ]
    check()
    assert set(application.done) == {"order", "change", "move", "cancel", "upsert"}
