PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV_VERSION := 0.13.15
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python

# The tests start hundreds of Python processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lock clean

demo: $(VENV)/.demo
	$(BIN)/dask-hpa demo $(ARGS)

# Most of a test's time is waiting, so two run at once, each on its own sandbox.
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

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

# Old releases need the NumPy, pandas and Arrow of their time.
DASK_VERSIONS ?= 2023.3.2 2024.9.1 newest
.PHONY: test-versions
test-versions: $(DASK_VERSIONS:%=test-dask-%)

test-dask-%: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(VENV)-dask-$*
	$(UV) pip install --quiet --compile-bytecode --upgrade --python $(VENV)-dask-$*/bin/python --editable . \
		pytest pytest-asyncio pytest-timeout pytest-xdist \
		$(if $(filter newest,$*),distributed 'dask[dataframe]',distributed==$* 'dask[dataframe]==$*' 'numpy<2' setuptools) \
		$(if $(filter 2023.%,$*),'pandas<2' 'pyarrow<13') $(if $(filter 2024.%,$*),'pandas<2.2' 'pyarrow<17')
	DASK_HPA_ALL_TESTS=1 $(VENV)-dask-$*/bin/pytest --numprocesses 2 --dist loadfile $(or $(ARGS),tests/dask)

.PHONY: manifests test-kind
HELM = "$$($(BIN)/python -c 'from dask_hpa.sandbox.tools import tool; print(tool("helm"))')"
manifests: $(VENV)/.dev
	$(HELM) template dask-hpa deploy/helm/dask-hpa --namespace dask-hpa >deploy/manifests/dask-hpa.yaml

# pytest-kind's own default is a kind whose Kubernetes is too old for the chart.
KIND_VERSION ?= v0.30.0
test-kind: $(VENV)/.dev
	KIND_VERSION=$(KIND_VERSION) $(BIN)/pytest tests/kind $(ARGS)

# The project's own image and chart, on a real kubelet in private namespaces.
.PHONY: test-kubelet
test-kubelet: $(VENV)/.dev
	tests/kubelet/rig/check
	tests/kubelet/rig/install
	tests/kubelet/rig/images .
	tests/kubelet/rig/up $(BIN)/pytest --verbose --timeout 900 $(or $(ARGS),tests/kubelet)

.PHONY: test-platforms
test-platforms: $(VENV)/.dev
	$(BIN)/pytest $(or $(ARGS),tests/platforms)

# These two need Chromium on the PATH, or its path in CHROMIUM.
.PHONY: test-browser screenshot
test-browser: $(VENV)/.dev
	$(BIN)/pytest $(or $(ARGS),tests/browser)

screenshot: $(VENV)/.dev
	$(BIN)/python -m tests.browser.screenshot docs/page.png

.PHONY: reference dashboard plot
reference: $(VENV)/.dev
	$(BIN)/python docs/reference.py

dashboard: $(VENV)/.dev
	$(BIN)/python grafana/dashboard.py

plot: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.simulation.plot $(ARGS)

.PHONY: race simulate
race: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.race $(ARGS)

simulate: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.simulation $(ARGS)

# Every part runs, and a miss in any of them fails the target.
.PHONY: bench soak
bench: $(VENV)/.dev
	@missed=0; for part in scale pod_writes probe aside page; do \
		$(BIN)/python -m tests.benchmarks.$$part || missed=1; \
	done; exit $$missed

soak: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.soak $(ARGS)

.PHONY: test-faults
test-faults: $(VENV)/.dev
	$(BIN)/pytest --verbose $(or $(ARGS),tests/faults)
