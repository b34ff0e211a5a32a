PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-slow test-services lowest lint bench lock

demo: .venv/has-core  ## the main job: sweep OMP and IHT, and draw the curves in results/
	$(BIN)/sparsesweep reproduce demo --out results

test: .venv/has-test  ## the tests that need no service, apart from the slow ones
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: .venv/has-test  ## the examples in the manual of 0.1.0, and the coverage of intervals
	$(BIN)/pytest -m slow --numprocesses auto --maxprocesses 4 --dist worksteal

test-services: .venv/has-dev  ## the tests on real SLURM, HTCondor, sshd, MinIO and a browser; needs root
	bash .ci/services
	$(BIN)/pytest -m service --numprocesses 2 --dist worksteal

lowest: $(BIN)/uv  ## the README's sweep and a failing trial, on the lowest versions allowed
	bash .ci/lowest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench  ## JOBS="greedy sweeps" runs only those
	$(BIN)/python -m compileall -q common solvers pipeline workflows  # as an install does
	$(BIN)/python -m benchmarks $(JOBS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --upgrade \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

# has-core is the package alone; any other name is one of its extras.
.venv/has-%: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock \
		--editable ".$(if $(filter core,$*),,[$*])"
	touch $@
