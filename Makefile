PYTHON ?= python3
VENV ?= .venv
LOWEST := .venv-lowest
BIN := $(VENV)/bin
PYTEST := pytest -n auto --maxprocesses 4 --dist worksteal
# The tests start many processes, which would each compile every module that they import.
unexport PYTHONDONTWRITEBYTECODE

# What another release of a library is likeliest to break. LIBRARY_TESTS=tests runs them all.
LIBRARY_TESTS := tests/cli/test_reading.py tests/storage/test_storage.py tests/tables/test_tables.py \
	tests/test_estimator.py tests/test_plots.py tests/test_release.py tests/models/test_stacks.py \
	tests/sweeps/test_sample.py

.PHONY: demo test test-libraries test-lowest test-upgrade lint docs notebooks bench

demo: $(VENV)/.has-core
	$(BIN)/gibbsbound sweep data/wdbc.csv --method annealing --seed 0 --out out
	@echo
	$(BIN)/gibbsbound certify data/wdbc.csv --seed 0 --save out/wdbc.nc

test: $(VENV)/.has-test
	$(BIN)/python -m $(PYTEST)

test-libraries: $(VENV)/.has-test
	$(BIN)/python -m $(PYTEST) $(LIBRARY_TESTS)

# The oldest release of each dependency that pyproject.toml allows.
test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/python -m $(PYTEST) $(LIBRARY_TESTS)

# Models that were saved under the oldest scikit-learn must predict the same under VENV's.
test-upgrade: $(LOWEST)/.ready $(VENV)/.has-test
	$(LOWEST)/bin/python tests/upgrade.py save build/upgrade
	$(BIN)/python tests/upgrade.py load build/upgrade

$(LOWEST)/.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[test]"
	@touch $@

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site

# The notebooks are rewritten with fresh outputs.
notebooks: $(VENV)/.has-notebooks
	$(BIN)/python notebooks/run.py

# Rewrites the figures in docs/performance.md, docs/calibration.md and docs/diagnostics.md.
# TABLES is a folder of the public tables.
bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.efficiency
	$(BIN)/python -m benchmarks.posteriors
	$(BIN)/python -m benchmarks.nested
	$(BIN)/python -m benchmarks.gradients
	$(BIN)/python -m benchmarks.steps
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.standard_errors
	$(BIN)/python -m benchmarks.scale $(TABLES)
	$(BIN)/python -m benchmarks.networks evidence
	$(if $(TABLES),$(BIN)/python -m benchmarks.evidence $(TABLES)/sonar.csv)
	$(if $(TABLES),$(BIN)/python -m benchmarks.convergence $(TABLES))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
