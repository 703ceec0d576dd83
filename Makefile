PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint faults docs demo-model speed pins

demo: .venv/serving  ## Stream a simulated plant through the worker
	$(BIN)/stream-detector demo

test: .venv/development  ## Run the test suite
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/development  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/development  ## Put workers on three brokers through 300 faults, in each delivery mode
	$(BIN)/python -m tests.kafka.faults.run
	$(BIN)/python -m tests.kafka.faults.run --delivery exactly-once
	$(BIN)/python -m tests.kafka.faults.endings

docs: .venv/serving  ## Rewrite the pages that derive from the code
	$(BIN)/python docs/generate.py

demo-model: .venv/development  ## Train the shipped model again
	$(BIN)/stream-detector demo --train --save-model stream_detector/demo/plant.model

speed: .venv/development .venv-quix/installed  ## Measure speed beside the peers; DATA is the public data's folder
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed --data '$(DATA)'

pins:  ## Pin the newest versions in constraints.txt; needs uv
	uv pip compile --python $(PYTHON) --quiet --upgrade --all-extras --no-header --no-annotate pyproject.toml -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[console]'
	touch $@

.venv/development: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train,avro,protobuf,msk,console,dev]'
	touch $@ .venv/serving

# Quix Streams needs an older Kafka client than ours.
.venv-quix/installed:
	$(PYTHON) -m venv .venv-quix
	.venv-quix/bin/pip install --quiet quixstreams==3.28.2 $(shell grep ^onnxruntime== constraints.txt)
	touch $@
