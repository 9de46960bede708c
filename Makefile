# Every target runs in the project's environment, which scripts/env creates on first use.
ENV := @scripts/env
PYTHON := $(ENV) env PYTHONPATH=tools python

.PHONY: build demo test test-long test-peers test-spark test-tpc test-sanitized fuzz torture lint format bench clean

build:
	@scripts/build

demo: build
	$(PYTHON) -m firn_tools.demo

test:
	@scripts/build product firn_unit_tests firn_interposer
	$(ENV) build/tests/unit/firn_unit_tests --gtest_brief=1
	$(ENV) pytest -n 2 $(ARGS)

# The property tests again, with many more seeds.
test-long: build
	$(ENV) pytest tests/sql -n 2 --seeds 100 -k random $(ARGS)

# Iceberg's own REST server, Azurite and pg_partman.
test-peers: build
	$(ENV) pytest tests/peers $(ARGS)

test-spark: build
	$(ENV) --spark pytest tests/spark $(ARGS)

test-tpc: build
	$(ENV) pytest tests/tpc -s $(ARGS)

test-sanitized:
	@scripts/sanitize memory 20000
	@scripts/sanitize threads

# The long forms of the tests behind docs/guarantees.md.
torture: build
	$(ENV) pytest tests/sql/safety --long -n 2 -rP $(ARGS)
	@scripts/sanitize memory 300000
	@scripts/sanitize engine

# The differential tester, on 210,000 queries.
fuzz: build
	$(ENV) pytest tests/sql/test_differential.py -n 2 --seeds 42 --queries 5000 $(ARGS)

lint:
	@scripts/lint

format:
	@scripts/lint --fix

bench: build
	$(PYTHON) -m firn_tools.bench $(ARGS)

clean:
	rm -rf build
