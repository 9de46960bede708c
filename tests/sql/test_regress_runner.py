"""`make test-regress` must notice a difference. These tests need nothing of PostgreSQL's suite."""

from contextlib import closing
from pathlib import Path

import pytest

from firn_tools import regress
from firn_tools.cluster import Cluster
from firn_tools.regress.accepted import Accepted
from firn_tools.regress.compare import Kind, differences
from firn_tools.regress.confinement import confined_script, is_withheld
from firn_tools.regress.forms import FORMS
from firn_tools.regress.servers import Server
from firn_tools.regress.statement import Statement
from firn_tools.regress.twins import Outcome
from firn_tools.regress.verdict import Verdict
from firn_tools.regress.wire import CRASH, Connection, Reply, Report

PAIRS = "SELECT * FROM (VALUES {}) v (a, b)"
NOTICES = "DO $$BEGIN RAISE NOTICE '{}'; RAISE NOTICE '{}'; END$$"
ERROR = "DO $$BEGIN RAISE '{}' USING ERRCODE = '{}'; END$$"


@pytest.fixture
def reply(cluster):
    with closing(Connection(str((cluster.folder / "socket").resolve() / ".s.PGSQL.5432"), "postgres")) as connection:
        yield connection.run


@pytest.mark.parametrize(
    ("heap", "iceberg", "kinds"),
    [
        ("SELECT 1", "SELECT 1", []),
        ("SELECT 1", "SELECT 2", [Kind.ROWS]),
        ("SELECT '' a", "SELECT NULL a", [Kind.ROWS]),
        ("SELECT 1; SELECT 2", "SELECT 3; SELECT 2", [Kind.ROWS]),
        ("COPY (SELECT 1) TO STDOUT", "COPY (SELECT 2) TO STDOUT", [Kind.ROWS]),
        ("VALUES (1), (1), (2)", "VALUES (1), (2), (2)", [Kind.ROWS]),
        ("VALUES (1), (2)", "VALUES (1)", [Kind.ROWS]),
        (PAIRS.format("(1, 2), (3, 4)"), PAIRS.format("(1, 4), (3, 2)"), [Kind.ROWS]),
        ("SELECT 1 a", "SELECT 1::int8 a", [Kind.COLUMNS]),
        ("SELECT 1.50 a", "SELECT 1.5 a", [Kind.SCALE]),
        ("SELECT 1.50 a", "SELECT 1.5::numeric(38,9) a", [Kind.PRECISION, Kind.SCALE]),
        ("SELECT 1.50 a", "SELECT 1.6::numeric(38,9) a", [Kind.PRECISION, Kind.ROWS]),
        ("SELECT 150.0", 'SELECT 15::numeric AS "?column?"', [Kind.ROWS]),
        ("SELECT '1.50'", "SELECT '1.5'", [Kind.ROWS]),
        ("SELECT 0.1::float8 + 0.2 a", "SELECT 0.3::float8 a", [Kind.ROUNDING]),
        ("SELECT 0.3::float8", "SELECT 0.30000001::float8", [Kind.ROWS]),
        ("RESET ALL", "DISCARD PLANS", [Kind.TAG]),
        ("SELECT 1 / 0", "SELECT 1", [Kind.ERROR]),
        (ERROR.format("a", "22012"), ERROR.format("a", "22003"), [Kind.ERROR]),
        (ERROR.format("a", "22012"), ERROR.format("b", "22012"), [Kind.MESSAGE]),
        ("SELECT 1 / 0", ERROR.format("a", "XX000"), [Kind.INTERNAL]),
        (NOTICES.format("a", "b"), NOTICES.format("b", "a"), [Kind.NOTICE_ORDER]),
        (NOTICES.format("a", "b"), NOTICES.format("a", "a"), [Kind.FEWER_NOTICES, Kind.MORE_NOTICES]),
    ],
)
def test_two_replies_differ_in(reply, heap, iceberg, kinds):
    assert differences(heap, reply(heap), reply(iceberg)) == set(kinds)


@pytest.mark.parametrize(
    ("sql", "matters"),
    [
        ("TABLE t", False),
        ("SELECT a, rank() OVER (ORDER BY b) b FROM t", False),
        ("TABLE t ORDER BY a DESC NULLS LAST LIMIT 5", False),
        ("TABLE t ORDER BY 1, t.b", True),
        ("TABLE t ORDER BY c", True),
        ("TABLE t ORDER BY a + 1", True),
        ("FETCH ALL c", True),
        ("COPY (TABLE t ORDER BY b) TO STDOUT", True),
    ],
)
def test_order_matters_unless_the_rows_tie(reply, sql, matters):
    one, other = reply(PAIRS.format("(1, 2), (1, 3)")), reply(PAIRS.format("(1, 3), (1, 2)"))
    assert differences(sql, one, other) == ({Kind.ORDER} if matters else set())


def test_a_lost_connection_is_a_crash(reply):
    heap = reply("SELECT 1")
    assert differences("", heap, reply("SELECT pg_terminate_backend(pg_backend_pid())")) == {Kind.CRASH}


def test_a_right_answer_fails_if_the_engine_could_not_give_it(tmp_path):
    server, log = Server(Cluster(tmp_path, {}, {}), has_extension=True), tmp_path / "server.log"
    log.write_text("LOG:  PostgreSQL runs a query in place of the engine\n")
    assert differences("", Reply(), Reply(fault=server.new_fault())) == {Kind.INTERNAL}
    assert not server.new_fault()


def test_only_what_is_listed_passes(reply):
    accepted = Accepted.parse("""
        refusal = [{cause = "Keys", sqlstates = ["0A000"], message = "no keys"}]
        difference = [{reason = "A clock", kinds = ["rows"], columns = "b", statements = ["f:k", "f:gone"]}]""")
    heap = reply(PAIRS.format("(1, 2)"))

    def fails(key, iceberg):
        verdict = Verdict(accepted)
        verdict.add_file("f", [Outcome(Statement("TABLE t", key), heap, iceberg)])
        return bool(verdict.failures)

    assert not fails("k", reply(PAIRS.format("(1, 3)")))
    assert fails("other", reply(PAIRS.format("(1, 3)")))
    assert fails("k", reply(PAIRS.format("(0, 3)")))
    assert fails("k", reply("SELECT 1 / 0"))
    assert not fails("k", Reply(error=Report("0A000", "no keys")))
    assert fails("k", Reply(error=Report("0A000", "no triggers")))
    assert fails("k", Reply(error=CRASH))
    with pytest.raises(ValueError, match="no reason makes"):
        Accepted.parse('difference = [{reason = "Rare", kinds = ["crash"]}]')


def test_an_entry_that_names_forms_holds_in_no_other():
    accepted = Accepted.parse("""difference = [{reason = "Any", kinds = ["rows"]},
                                              {reason = "One", kinds = ["rows"], forms = ["flushed"]}]""")
    assert [entry.reason for entry in accepted.in_form("flushed").entries] == ["Any", "One"]
    assert [entry.reason for entry in accepted.in_form("icu").entries] == ["Any"]


def test_a_refusal_counts_with_the_statements_that_it_costs():
    verdict = Verdict(Accepted.parse(Path(regress.__file__).with_name("accepted.toml").read_text()))
    refused = Reply(error=Report("0A000", "Iceberg table t needs at least one stored column"))
    missing = Reply(error=Report("42P01", "no such relation"))
    outcomes = [
        Outcome(Statement("CREATE TABLE t ()"), Reply(), refused),
        Outcome(Statement("INSERT INTO t VALUES (1)"), missing, missing),
        Outcome(Statement("TABLE t, misspelt", sqlstate="42P01"), missing, missing),
    ]
    verdict.add_file("f", outcomes)
    once = {"Tables with no stored column": 1}
    assert (verdict.refused, verdict.lost, verdict.failures) == (once, once, [])


@pytest.mark.parametrize(
    ("sql", "keyless"),
    [
        (
            "CREATE TEMP TABLE t (a int PRIMARY KEY, b text DEFAULT 'unique' UNIQUE)",
            "CREATE TABLE t (a int NOT NULL, b text DEFAULT 'unique' )",
        ),
        ("CREATE TABLE t (UNIQUE (a, b), a int REFERENCES u (a) ON DELETE CASCADE)", "CREATE TABLE t ( a int )"),
        ("CREATE TABLE t PARTITION OF p (PRIMARY KEY (a)) DEFAULT", "CREATE TABLE t PARTITION OF p DEFAULT"),
        ("ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES u, ADD b int", "ALTER TABLE t ADD b int"),
        ("ALTER TABLE t SET (fillfactor = 50);", ";"),
        ("CREATE UNIQUE INDEX ON t (a)", ""),
    ],
)
def test_the_keyless_form_takes_out_keys_and_nothing_else(sql, keyless):
    assert FORMS["keyless"].rewrite("file", sql).split() == keyless.split()


def test_nothing_that_reaches_outside_is_sent():
    assert is_withheld("create  subscription s connection '' publication p")
    assert is_withheld("COPY t FROM PROGRAM 'true'") and is_withheld("COPY t TO 's3://bucket/a.csv'")
    assert not is_withheld("COPY program FROM STDIN")
    script = b"\\! true\n\\c other\n\\o |true\n\\set a `true`\n\\c -\n\\c\nSELECT 1;\n"
    assert confined_script(script).split() == b"\\c - \\c SELECT 1;".split()
