PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint types docs pytest

run: .venv/installed-run
	$(BIN)/hierwrap train navigation

test: lint types docs pytest

pytest: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setup.cfg's package_dir, so it reads a copy that is laid out as installed.
types: .venv/installed-dev
	rm -rf build/types && mkdir -p build/types
	cp -R hierwrap build/types/ && cp -R policies registry build/types/hierwrap/
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache hierwrap

docs: .venv/installed-dev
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
