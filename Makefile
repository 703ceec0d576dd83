PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint pins

demo: .venv/serving  ## Stream a simulated plant through the worker
	$(BIN)/stream-detector demo

test: .venv/development  ## Run the test suite
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/development  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins:  ## Pin the newest versions in constraints.txt; needs uv
	uv pip compile --quiet --upgrade --all-extras --no-header --no-annotate pyproject.toml -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/development: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train,avro,dev]'
	touch $@ .venv/serving
