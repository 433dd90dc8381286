PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench docs

demo: $(VENV)/.runtime
	@mkdir -p build/demo
	$(BIN)/normcli fit sample_data/wine.csv -x cultivar -o build/demo/params.json
	$(BIN)/normcli apply build/demo/params.json sample_data/wine.csv -o build/demo/scaled.csv
	$(BIN)/normcli invert build/demo/params.json build/demo/scaled.csv -o build/demo/back.csv
	@for table in sample_data/wine.csv build/demo/scaled.csv build/demo/back.csv; do \
		echo; echo "$$table"; head -n 3 "$$table" | cut -d, -f1-4; done
	@echo; cmp sample_data/wine.csv build/demo/back.csv && echo "The round trip gave back every byte."

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -q -n auto

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.runtime
	$(BIN)/python docs/make_reference.py > docs/commands.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@
