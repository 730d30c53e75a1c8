PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev,prepare]"
	touch $@

demo: install
	$(BIN)/python -m alzray.sweep sweeps/demo.yaml

test: install
	$(BIN)/python -m pytest -m "not slow"

# These download weights, start clusters and browsers, and read real MRI from ALZRAY_TEST_DATA where it is set.
test-slow: install
	$(BIN)/python -m pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
