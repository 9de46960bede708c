# Every target runs in the project's environment, which scripts/env creates on first use.
ENV := @scripts/env
PYTHON := $(ENV) env PYTHONPATH=tools python
PACKAGE := scripts/env env PYTHONPATH=tools python -m firn_tools.package

# The major version of PostgreSQL to build for and test on.
export FIRN_PG := $(or $(PG),$(FIRN_PG),18)

.PHONY: build package install demo test test-all test-short test-package test-clone keep-release test-long test-peers test-clients test-django test-releases test-spark test-trino test-tpc test-regress test-isolation test-sanitized fuzz torture lint format bench clean

build:
	@scripts/build

# A .deb for Debian's PostgreSQL and a tarball, in dist/. With PG_CONFIG, a tarball for that server.
package:
	@FIRN_PG=18 $(PACKAGE) package --pg-config='$(PG_CONFIG)' --major='$(PG)'

install:
	@FIRN_PG=18 $(PACKAGE) install --pg-config='$(or $(PG_CONFIG),$(shell command -v pg_config))'

demo: build
	$(PYTHON) -m firn_tools.demo

test:
	@scripts/build product firn_unit_tests test_libraries
	$(ENV) build/tests/unit/firn_unit_tests --gtest_brief=1
	$(ENV) pytest -n 2 $(ARGS)

# What CI leaves out for want of time. The first failure stops it.
test-all: test test-sanitized test-releases test-peers test-clients test-django test-spark test-trino test-tpc test-regress test-isolation test-package
	for major in 15 16 17; do $(MAKE) test-short PG=$$major || exit; done

# What differs most between versions of PostgreSQL.
SHORT := setup credentials releases create_table changing_rows transactions schema_changes heap_and_iceberg pushdown
SHORT += materialized_views write_buffer row_locks keys foreign_keys lookups tiering_in_place tiering_keys rewrites
test-short: build
	$(ENV) pytest -n 2 $(SHORT:%=tests/sql/test_%.py) tests/sql/replication tests/sql/rest $(ARGS)

# Installs the packages into a private copy of this Debian, which needs root. test-clone builds them in a new clone.
test-package:
	$(ENV) pytest tests/package $(ARGS)

test-clone:
	$(ENV) pytest tests/package --from-clone $(ARGS)

# Adds this version's cluster and warehouse to those that every later one must open.
keep-release: build
	$(PYTHON) -m firn_tools.releases

# The property tests again, with many more seeds.
test-long: build
	$(ENV) pytest tests/sql -n 2 --seeds 100 -k 'random or lookup_finds or never_deadlock or notices_no_move' $(ARGS)

# Iceberg's own REST server and compatibility kit, Azurite and pg_partman.
test-peers: build
	$(ENV) pytest tests/peers $(ARGS)

# dbt, psycopg 3, JDBC, SQLAlchemy and pandas.
test-clients: build
	$(ENV) --clients pytest -n 2 tests/clients $(ARGS)

# Django's own tests, from its source package, on heap and on Iceberg.
test-django: build
	$(ENV) --clients pytest -n 2 tests/django -rP $(ARGS)

# The SQL tests of earlier releases, from git's history.
test-releases:
	@scripts/build product test_libraries
	$(ENV) pytest tests/releases -s $(ARGS)

test-spark: build
	$(ENV) --spark pytest tests/spark $(ARGS)

test-trino: build
	$(ENV) --trino pytest tests/trino $(ARGS)

test-tpc: build
	$(ENV) pytest tests/tpc -s $(ARGS)

# PostgreSQL's regression suite, on heap and on Iceberg. It needs Debian's apt.
test-regress: build
	$(PYTHON) -m firn_tools.regress $(ARGS)

# Its specs on row locks and keys, on tables with a write buffer.
test-isolation: build
	$(PYTHON) -m firn_tools.isolation $(ARGS)
	$(if $(ARGS),,$(PYTHON) -m firn_tools.isolation --keyless)

test-sanitized:
	@scripts/sanitize memory 20000
	@scripts/sanitize threads

# The long forms of the tests behind docs/guarantees.md.
torture: build
	$(ENV) pytest tests/sql/safety --long -n 2 -rP $(ARGS)
	@scripts/sanitize memory 300000
	@scripts/sanitize engine

# The differential tester, on 210,000 queries, and a third as many on buffered rows.
fuzz: build
	$(ENV) pytest tests/sql/test_differential.py -n 2 -rP --seeds 42 --queries 5000 $(ARGS)

lint:
	@scripts/lint

format:
	@scripts/lint --fix

bench: build
	$(PYTHON) -m firn_tools.bench $(ARGS)

clean:
	rm -rf build
