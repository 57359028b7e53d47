PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest
# The packages of the day that Airflow 3.1.1 came out, but for that day's structlog, which breaks it.
OLDEST_DAY := --exclude-newer 2025-10-28 --exclude-newer-package structlog=2025-10-26
OLDEST_TESTS ?= tests/airflow tests/store tests/prediction tests/cli/test_demo.py --ignore tests/airflow/test_celery.py

# uv, if it is here, is much quicker. Most modules are never imported, so each is compiled on first use.
install = $(if $(shell command -v uv),uv pip install --python $1,$1 -m pip install) --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
# In the order of collection, the slow Airflow files start early and neither worker idles at the end.
PYTEST := -m pytest -n 2 --dist loadfile --no-loadscope-reorder
export OMP_NUM_THREADS := 1

.PHONY: demo test test-oldest lint environments dist constraints

demo: .venv/.installed
	$(BIN)/vanir demo

test: .venv/.installed-dev
	$(BIN)/python $(PYTEST)

# The sdist's tests run against the wheel. With no index, installing fails if the wheel needs any version changed.
test-oldest: dist $(OLDEST)/.installed
	$(call install,$(OLDEST)/bin/python) --no-deps --force-reinstall dist/*.whl
	$(call install,$(OLDEST)/bin/python) --no-index "$$(echo dist/*.whl)[amazon,postgres]"
	rm -rf $(OLDEST)/sdist && mkdir $(OLDEST)/sdist
	tar -xf dist/*.tar.gz -C $(OLDEST)/sdist --strip-components 1
	cd $(OLDEST)/sdist && rm -r airflow_vanir *.egg-info && ../bin/python $(PYTEST) $(OLDEST_TESTS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

environments: .venv/.installed-dev $(OLDEST)/.installed

dist: .venv/.installed-dev
	rm -rf dist
	$(BIN)/python -m build --quiet

# Needs uv. It keeps the pins that still fit; delete a file to renew them all.
COMPILE := uv pip compile pyproject.toml --quiet --python-version 3.11 --no-annotate \
	--custom-compile-command "make constraints"
constraints:
	$(COMPILE) --extra dev --output-file constraints.txt
	$(COMPILE) --extra test --output-file constraints-oldest.txt \
		--resolution lowest-direct $(OLDEST_DAY) --no-emit-package pyspark

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,$(BIN)/python) --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,$(BIN)/python) --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed

$(OLDEST)/.installed: constraints-oldest.txt
	$(PYTHON) -m venv --clear $(OLDEST)
	$(call install,$(OLDEST)/bin/python) --no-deps --requirement $<
	touch $@
