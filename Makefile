PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# uv does not read pip's settings. This lets a local CPU build of torch be found.
LINKS := $(if $(PIP_FIND_LINKS),--find-links "$(PIP_FIND_LINKS)")
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo test test-services test-images test-queue test-wheel lint example bench constraints

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode $(LINKS) \
		--constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/forewarn demo demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/services

# Runs the services of docker-compose.yml as processes. It needs Linux, and micromamba to fetch them.
# The tests of a database as a source need PostgreSQL's programs: the Debian package `postgresql`.
test-services: $(READY)
	$(BIN)/pytest tests/services

# The same night, with both Dockerfiles built and their services in containers. It needs Linux, and ENGINE=podman or
# Docker. BASE names another base image, and TORCH another build of PyTorch.
test-images: $(READY)
	ENGINE=$(or $(ENGINE),docker) $(BIN)/pytest tests/services/test_fleet.py

# A night of MACHINES small machines on the same services, in which no task may be lost.
test-queue: $(READY)
	MACHINES=$(or $(MACHINES),200) $(BIN)/pytest -s tests/services/long_queue.py

# Installs the wheel, or SOURCE, into a new environment outside the checkout, and runs the demo there.
test-wheel: $(READY)
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/uv build --quiet --wheel --out-dir "$$away"; cd "$$away"; $(PYTHON) -m venv --without-pip venv; \
	uv pip install --quiet --python venv/bin/python --compile-bytecode $(LINKS) \
		--constraint "$(CURDIR)/constraints.txt" $(or $(SOURCE),./*.whl); \
	PATH="$$away/venv/bin:/usr/bin:/bin" forewarn demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The example data is simulated, not stored. The simulator writes the very files that data.dvc pins.
example: $(READY)
	$(BIN)/python -m forewarn.simulate.exports data
	$(BIN)/dvc repro
	$(BIN)/dvc metrics show

bench: $(READY)
	$(BIN)/python -m benchmarks

constraints: $(READY)
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable | sed 's/+cpu$$//' > constraints.txt
