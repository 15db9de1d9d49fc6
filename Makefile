PYTHONS := $(shell sed -n 's/.*Python :: \(3\.[0-9]*\)".*/\1/p' pyproject.toml)
SUPPORTED := import sys; sys.exit("%d.%d" % sys.version_info[:2] not in "$(PYTHONS)".split())
PYTHON ?= $(shell for each in python3 $(PYTHONS:%=python%) python; do \
	$$each -c '$(SUPPORTED)' 2>/dev/null && break; done; echo $$each)
# It has torch's CPU build. With `make TORCH_INDEX=` torch comes from PyPI: on Linux, with CUDA.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
SOURCE := lib tasks flows

# Makes the environment $(1), unless it is usable, and installs torch alone. A wheel that pip has
# on disk comes before any index.
define environment
	@$(PYTHON) -c '$(SUPPORTED)' 2>/dev/null || { echo >&2 "bandgate needs Python \
		$(firstword $(PYTHONS)) to $(lastword $(PYTHONS)). Put one on PATH, or name it:" \
		"make PYTHON=/path/to/python$(firstword $(PYTHONS))"; exit 1; }
	@echo "Setting up $(1), which takes a few minutes the first time."
	@$(1)/bin/python -c 'import pip; $(SUPPORTED)' 2>/dev/null || $(PYTHON) -m venv --clear $(1)
	@torch="$(1)/bin/pip install --quiet --no-compile --no-deps --constraint requirements.lock torch"; \
		$$torch --no-index 2>/dev/null || $$torch $(TORCH_INDEX:%=--index-url '%') || { \
		echo >&2 "torch could not be installed. Name a mirror of its CPU build with" \
		"\`make TORCH_INDEX=URL\`, or take PyPI's, of several GB, with \`make TORCH_INDEX=\`."; exit 1; }
endef

.PHONY: setup run test quick lint lock

setup: .venv/.ready

# pip compiles on one core. A few packages ship files for a newer Python, which cannot be compiled.
.venv/.ready: pyproject.toml requirements.lock
	$(call environment,.venv)
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable '.[dev]'
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests?/' $(SOURCE) .venv/lib || true
	@touch $@

# Every verdict is a success here: 3 is KEEP and 4 is INCONCLUSIVE.
run: setup
	@$(BIN)/bandgate init configs/flights >/dev/null
	@$(BIN)/bandgate run configs/flights/study.yaml; code=$$?; \
		case $$code in 3|4) ;; *) exit $$code ;; esac

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# For use while working: no end-to-end test, and none that is marked slow.
quick: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow' --ignore tests/end_to_end

# Pins the newest versions that pyproject.toml allows on the oldest Python, so that every supported
# one can install them. Torch stays: change its line by hand.
lock: PYTHON = python$(firstword $(PYTHONS))
lock:
	rm -rf .venv-lock
	$(call environment,.venv-lock)
	.venv-lock/bin/pip install --quiet --editable '.[dev]'
	.venv-lock/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
	rm -r .venv-lock
