# Any Python from 3.9 on. It only fetches the Python that goes with the core.
PYTHON ?= python3
NEWEST := 2.22
CORE ?= $(NEWEST)

PYTHON_FOR_2.15 := 3.9
PYTHON_FOR_2.16 := 3.10
PYTHON_FOR_2.17 := 3.11
PYTHON_FOR_2.18 := 3.11
PYTHON_FOR_2.19 := 3.12
PYTHON_FOR_2.20 := 3.12
PYTHON_FOR_2.21 := 3.14
PYTHON_FOR_2.22 := 3.13
ifndef PYTHON_FOR_$(CORE)
$(error CORE must be one of $(sort $(patsubst PYTHON_FOR_%,%,$(filter PYTHON_FOR_%,$(.VARIABLES)))))
endif

VENV ?= .venv-$(CORE)
BIN := $(VENV)/bin
READY := $(VENV)/ready
BOOTSTRAP := .rig/bootstrap
TOOLS := tests/requirements/tools.txt
CONSTRAINTS := tests/requirements/constraints.txt
WITH_VENV := PATH="$(abspath $(BIN)):$$PATH"

export AWS_EC2_METADATA_DISABLED := true
# uv compiles nothing as it installs, so each module is compiled at its first import, and should be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test quick setup lint quick-lint molecule pytest demo bench dist pins

ifeq ($(CORE),$(NEWEST))
test: lint molecule pytest
else
SELECT := -m "not any_core"
test: pytest
endif

setup: $(READY)
	$(BIN)/python -m tests.rig.downloads

quick: quick-lint
	$(WITH_VENV) pytest --numprocesses 2 --quiet tests/unit tests/e2e/test_vault_deploy.py

quick-lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

lint: quick-lint
	$(WITH_VENV) ANSIBLE_COLLECTIONS_PATH=.rig/this-collection ansible-lint --offline </dev/null
	$(WITH_VENV) python -m tests.sanity

molecule: setup
	$(WITH_VENV) ANSIBLE_COLLECTIONS_PATH=.rig/this-collection \
		pytest --override-ini addopts=--import-mode=importlib --ansible-unit-inject-only tests/molecule

pytest: setup
	$(WITH_VENV) pytest --numprocesses 3 --dist loadfile $(SELECT) $(ARGS)

demo: $(READY)
	@$(BIN)/python -m demo

bench: $(READY)
	@$(BIN)/python -m tests.bench $(ARGS)

dist: $(READY)
	$(BIN)/ansible-galaxy collection build --force --output-path dist </dev/null

pins: $(BOOTSTRAP)/ready
	$(BOOTSTRAP)/bin/uv pip compile --quiet --upgrade --universal --python-version 3.9 --no-header --no-annotate \
		$(TOOLS) --output-file $(CONSTRAINTS)

$(BOOTSTRAP)/ready: $(CONSTRAINTS)
	$(PYTHON) -m venv --clear $(BOOTSTRAP)
	$(BOOTSTRAP)/bin/python -m pip install -qq --constraint $(CONSTRAINTS) py-rattler uv
	touch $@

$(READY): $(BOOTSTRAP)/ready $(TOOLS) meta/requirements.txt
	python="$$($(BOOTSTRAP)/bin/python -m tests.rig.downloads python $(PYTHON_FOR_$(CORE)))" && \
		"$$python" -m venv --without-pip $(VENV)
	$(BOOTSTRAP)/bin/uv pip install --quiet --exact --python $(VENV) --requirement $(TOOLS) --constraint $(CONSTRAINTS)
	$(BOOTSTRAP)/bin/uv pip install --quiet --python $(VENV) "ansible-core==$(CORE).*"
	touch $@
