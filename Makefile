PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-distributed

run: .venv/.run
	$(BIN)/fclbench run --scenario digits --strategy core --seeds 0,1,2,3,4

test: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -n auto

test-distributed: .venv/.test
	$(BIN)/pytest -n 3 --dist loadfile tests/distributed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/.run
