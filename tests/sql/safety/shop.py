"""Racing inserts, upserts and deletes of the same few keys, in tables with a foreign key, beside flushes and
compactions."""

import random
from collections import Counter
from contextlib import contextmanager

from safety.bank import EXPECTED_ERRORS
from safety.workload import repeating

CUSTOMERS = 25
# A duplicate or an orphan is refused, and an upsert by one key may deadlock with a change to another.
REFUSALS = {"23505", "23503", "40P01"}
# None may have a row. Their conditions keep the planner from trusting the keys.
FAULTS = """SELECT 'id', id + 0 FROM customers GROUP BY id + 0 HAVING count(*) > 1
  UNION ALL SELECT 'email', 0 FROM customers GROUP BY upper(email) HAVING count(*) > 1
  UNION ALL SELECT 'order', id + 0 FROM orders GROUP BY id + 0 HAVING count(*) > 1
  UNION ALL SELECT 'orphan', id FROM orders o WHERE customer + 0 NOT IN (SELECT id FROM customers)
  UNION ALL SELECT 'lost upsert', id FROM customers c
    WHERE visits <> (SELECT count(*) FROM visits WHERE customer = c.id)"""


class Shop:
    def __init__(self, db, seed):
        self.db, self.rng, self.done = db, random.Random(seed), Counter()
        options = f"flush_interval = '30 ms', format_version = {2 + seed % 2}"
        order = ", sort_by = 'email', partition_by = 'bucket(2, id)'" if seed % 2 else ""
        db.run(
            f"""CREATE TABLE customers (id int PRIMARY KEY, email text, visits int)
                    USING iceberg WITH ({options}{order});
                CREATE UNIQUE INDEX ON customers (lower(email));
                CREATE TABLE orders (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED,
                    customer int REFERENCES customers ON DELETE CASCADE) USING iceberg WITH ({options});
                CREATE INDEX ON orders (customer);
                CREATE TABLE visits (customer int REFERENCES customers ON DELETE CASCADE)"""
        )

    @staticmethod
    def write(session, rng):
        customer, order = rng.randrange(CUSTOMERS), rng.randrange(CUSTOMERS * 2)
        email = f"'{rng.choice('cC')}{rng.choice([customer, customer, customer + 1])}'"
        kinds = {
            "insert": f"INSERT INTO customers VALUES ({customer}, {email}, 0)",
            "upsert": f"""INSERT INTO customers VALUES ({customer}, {email}, 1)
                              ON CONFLICT (id) DO UPDATE SET visits = customers.visits + 1;
                          INSERT INTO visits VALUES ({customer})""",
            "ignore": f"INSERT INTO customers VALUES ({customer}, {email}, 0) ON CONFLICT DO NOTHING",
            "rename": f"UPDATE customers SET email = {email} WHERE id = {customer}",
            "order": f"INSERT INTO orders VALUES ({order}, {customer})",
            "delete": f"DELETE FROM customers WHERE id = {customer}",
        }
        (kind,) = rng.choices(list(kinds), [2, 6, 2, 1, 4, 1])
        session.run(f"BEGIN ISOLATION LEVEL {rng.choice(['READ COMMITTED', 'READ COMMITTED', 'REPEATABLE READ'])}")
        session.run(kinds[kind])
        session.run("ROLLBACK" if rng.random() < 0.1 else "COMMIT")
        return kind

    @staticmethod
    def read(session, _):
        assert session.rows(FAULTS) == []
        return "read"

    @staticmethod
    def maintain(session, rng):
        sql = rng.choice(["SELECT firn.flush('{}')", "SELECT firn.flush('{}')", "VACUUM {}", "VACUUM FULL {}"])
        session.run(sql.format(rng.choice(["customers", "orders"])))
        return "vacuum" if "VACUUM" in sql else "flush"

    @contextmanager
    def running(self):
        steps = [*[(self.write, 0)] * 4, (self.read, 0.01), (self.maintain, 0.005)]
        with repeating(self.db, steps, self.rng, self.done, EXPECTED_ERRORS | REFUSALS) as running:
            yield running

    def verify(self):
        """Its lock keeps the worker from deleting the files that pyiceberg reads."""
        self.db.run("BEGIN; LOCK customers IN SHARE MODE")
        self.read(self.db, None)
        self.db.assert_pyiceberg_agrees("customers")
        self.db.run("COMMIT")
