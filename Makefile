# The Python that creates .venv, and further arguments for `hotloop run` or pytest.
PYTHON ?= python3
ARGS ?=

# DaCe looks for cmake and ninja on PATH.
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test release-check lint setup

run: setup
	.venv/bin/hotloop run $(ARGS)

# Idle OpenMP threads would spin on the core that the other process needs. Without bytecode, each of the
# tests' many processes would compile the package again.
PYTEST = OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -n 2 --dist loadfile

test: setup
	$(PYTEST) -m "not slow" $(ARGS)

release-check: setup
	$(PYTEST) --release $(ARGS)

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/snakefmt --check Snakefile workflow
	.venv/bin/snakemake --lint

setup:
	@sh envs/setup.sh "$(PYTHON)"
