"""Slows the mover's work on rows, so that a test can act in the middle of it."""

from harness import wait_until

# For an index or a check. After `slow_down`, and until `let_go`, it sleeps at each row.
HELD = """
    CREATE FUNCTION held(id int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
      IF pg_try_advisory_lock_shared(1) THEN RETURN pg_advisory_unlock_shared(1); END IF;
      PERFORM pg_sleep(0.02);
      RETURN true;
    END $$"""


def slow_down(db):
    db.run("SELECT pg_advisory_lock(1)")


def let_go(db):
    db.run("SELECT pg_advisory_unlock(1)")


def mover_waits(db, event="PgSleep"):
    return db.value(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = %s", event
    )


def wait_for_mover(db, event="PgSleep"):
    wait_until(lambda: mover_waits(db, event))
