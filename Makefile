PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint layout types docs pytest

run: .venv/installed-run
	$(BIN)/hierwrap train navigation

test: lint types docs pytest

pytest: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and mkdocstrings cannot follow setup.cfg's package_dir, so they read a copy laid out as installed.
layout:
	rm -rf build/layout && mkdir -p build/layout
	cp -R hierwrap build/layout/ && cp -R policies registry build/layout/hierwrap/

types: .venv/installed-dev layout
	cd build/layout && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache hierwrap

docs: .venv/installed-dev layout
	$(BIN)/mkdocs build --strict --quiet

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
