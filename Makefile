PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: run test quick lint layout types docs reference pytest

run: .venv/installed-run
	$(BIN)/hierwrap train navigation

test: lint types docs pytest

# These need no pretrained model, no JVM and no long training.
QUICK_TESTS := tests/core tests/policies/executors/test_q_learning.py tests/registry/test_entries.py \
	tests/runs/test_api.py tests/runs/test_config.py tests/runs/test_identity.py \
	tests/runs/test_records.py tests/runs/test_scores.py tests/runs/text/test_costs.py \
	tests/runs/text/test_success.py tests/wrappers/test_cases.py tests/wrappers/test_make_vec.py \
	tests/wrappers/test_passing_through.py tests/wrappers/test_stock_tools.py \
	tests/wrappers/test_success.py tests/wrappers/test_vector.py tests/test_layers.py \
	tests/test_parsers.py tests/test_plugins.py tests/test_public_names.py tests/test_readme.py

quick: lint
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile $(QUICK_TESTS)

pytest: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setup.cfg's package_dir, so it reads a copy that is laid out as installed.
layout:
	rm -rf build/layout && mkdir -p build/layout
	cp -R hierwrap build/layout/ && cp -R policies registry build/layout/hierwrap/

types: .venv/installed-dev layout
	cd build/layout && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache hierwrap

docs: .venv/installed-dev
	$(BIN)/python docs/write_reference.py --check
	$(BIN)/mkdocs build --strict --quiet

reference: .venv/installed-dev
	$(BIN)/python docs/write_reference.py

EXTRAS_run := train,vmas,llm
EXTRAS_dev := dev
# BenchMARL asks for torchvision, which it does not use here and which would replace torch.
PEERS_dev := $(PIP) --no-deps benchmarl

# Torch goes first and pinned, so that nothing else picks a larger build of it.
.venv/installed-%: setup.cfg constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) torch
	$(PIP) --editable ".[$(EXTRAS_$*)]"
	$(PEERS_$*)
	touch $@
