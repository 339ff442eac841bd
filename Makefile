PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV_VERSION := 0.13.15
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo test lint lock clean

demo: $(VENV)/.demo
	$(BIN)/dask-hpa demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock: $(UV)
	$(COMPILE) --extra demo --group dev -o requirements/dev.txt
	$(COMPILE) --constraint requirements/dev.txt -o requirements/server.txt

clean:
	rm -rf $(VENV)

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv==$(UV_VERSION)

$(VENV)/.demo: pyproject.toml requirements/dev.txt | $(UV)
	$(INSTALL) --constraint requirements/dev.txt --editable '.[demo]'
	touch $@

$(VENV)/.dev: pyproject.toml requirements/dev.txt | $(UV)
	$(INSTALL) --requirement requirements/dev.txt --editable .
	touch $@
