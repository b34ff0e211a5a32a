PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench lock

demo: .venv/has-core  ## the main job: sweep OMP and IHT, and draw the curves in results/
	$(BIN)/sparsesweep reproduce demo --out results

test: .venv/has-test  ## every test that needs no service
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench  ## JOBS="greedy sweeps" runs only those
	$(BIN)/python -m benchmarks $(JOBS)

lock: .venv/has-core
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

# has-core is the package alone; any other name is one of its extras.
.venv/has-%: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock \
		--editable ".$(if $(filter core,$*),,[$*])"
	touch $@
