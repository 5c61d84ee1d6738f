# Needs only Python 3.11 or newer. Choose one with, for example, `make demo PYTHON=python3.12`.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest
APART := browser or oclgrind or models

# Tests start hundreds of Pythons, and each would compile fusec's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-browser test-races test-models test-platforms lint bench clean

demo: $(VENV)/has-fusec
	$(BIN)/fusec compile examples/model.fg -o model.fgx
	$(BIN)/fusec run model.fgx --dim batch=4

# Takes under five minutes on two cores. The next four targets have the other tests, each once.
test: $(VENV)/has-test
	$(PYTEST) -n auto -m "not (slow or $(APART))"

test-slow: $(VENV)/has-test
	$(PYTEST) -n auto -m "slow and not ($(APART))"

# Needs chromium (Debian: apt install chromium).
test-browser: $(VENV)/has-test $(VENV)/has-browser
	$(PYTEST) -m browser

# Looks for races and stray accesses in GPU kernels. Needs oclgrind (Debian: apt install oclgrind).
test-races: $(VENV)/has-test
	$(PYTEST) -n auto -m oclgrind

# Downloads models from Hugging Face, and installs PyTorch and ONNX Runtime to check them against.
test-models: $(VENV)/has-test $(VENV)/has-examples $(VENV)/has-bench
	$(PYTEST) -m models

# Of the tests above, the whole table on HIP and StableHLO.
test-platforms: $(VENV)/has-test
	$(PYTEST) -n auto tests/e2e/test_hip.py tests/stablehlo/test_cases.py

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-logo

# `make bench ARGS="--quick matmul"` passes options and rows on.
bench: $(VENV)/has-bench $(VENV)/has-bench-full
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "fusec needs Python 3.11 or newer, and $(PYTHON) is not one." \
	    "Name yours: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-fusec: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# One stamp for each extra of pyproject.toml.
$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
