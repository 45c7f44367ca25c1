PYTHON ?= python3
BIN := .venv/bin
TORCH ?= torch

.PHONY: demo test lint extras clean

demo: .venv/installed
	@mkdir -p build
	$(BIN)/realram extract dpp --set n=12 -o build/dpp.circuit
	$(BIN)/realram hmar build/dpp.circuit --normalise

test: .venv/installed-for-tests
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: .venv/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests of to_torch and to_jax are skipped until this has run.
extras: .venv/installed-for-tests
	$(BIN)/pip install --quiet --disable-pip-version-check $(TORCH) --editable ".[torch,jax]"

# Numba keeps its compiled kernels in __pycache__.
clean:
	rm -rf .venv build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
	find . -name __pycache__ -type d -prune -exec rm -rf {} +

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[test]"
	@touch $@ .venv/installed
