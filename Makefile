# Needs only Python 3.11 or later. Each target installs what it uses into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(VENV)
# One worker runs the tests of a file, which share fitted models, and all of those on Spark.
PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test lint bench oldest

demo: $(VENV)/.runtime
	$(BIN)/likely demo

# make test ONLY=tests/data
test: $(VENV)/.test
	$(BIN)/python -m pytest $(PARALLEL) $(ONLY)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ONLY="startup files"
bench: $(VENV)/.test $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

# The tests, on a built wheel and the oldest versions that pyproject.toml allows.
oldest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --all-extras \
		pyproject.toml > build/oldest/versions.txt
	$(BIN)/uv pip install --quiet --python build/oldest --constraint build/oldest/versions.txt \
		--reinstall-package likely '.[serve,spark]' --group test
	build/oldest/bin/python -m pytest $(PARALLEL) $(ONLY)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"likely needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.runtime: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[serve,spark]' --group $*
	@touch $@
