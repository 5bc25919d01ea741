PYTHON ?= python3
VENV ?= .venv
# Further pins to install over the constraints, such as tests/requirements/oldest.txt.
OVERRIDE ?=

BIN := $(VENV)/bin
READY := $(VENV)/ready
TOOLS := tests/requirements/tools.txt
CONSTRAINTS := tests/requirements/constraints.txt

export AWS_EC2_METADATA_DISABLED := true

.PHONY: setup test lint pytest demo bench dist pins

test: lint pytest

setup: $(READY)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" ANSIBLE_COLLECTIONS_PATH=.rig/this-collection ansible-lint --offline </dev/null

pytest: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" pytest --numprocesses 2 --dist loadfile $(ARGS)

demo: $(READY)
	@$(BIN)/python -m demo

bench: $(READY)
	@$(BIN)/python -m tests.bench $(ARGS)

dist: $(READY)
	$(BIN)/ansible-galaxy collection build --force --output-path dist </dev/null

pins: $(READY)
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		$(TOOLS) --output-file $(CONSTRAINTS)

$(READY): $(TOOLS) $(CONSTRAINTS) meta/requirements.txt $(OVERRIDE)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -qq --requirement $(TOOLS) --constraint $(CONSTRAINTS)
	$(if $(OVERRIDE),$(BIN)/python -m pip install -qq --requirement $(OVERRIDE))
	$(BIN)/python -m tests.rig.downloads
	touch $@
