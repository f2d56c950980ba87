PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal
# With an NVIDIA GPU, vLLM comes too. It needs older versions of some packages than constraints.txt names.
HAS_GPU := $(shell command -v nvidia-smi)
CONSTRAINED := $(if $(HAS_GPU),,--constraint constraints.txt)

.PHONY: demo aha test test-slow test-gpu lint settings site

demo: .venv/installed
	$(BIN)/grpo-env train arithmetic $(ARGS)

aha: .venv/installed
	$(BIN)/grpo-env train aha $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/installed-dev
	$(PYTEST) -m slow $(ARGS)

test-gpu: .venv/installed-dev
	HF_HUB_OFFLINE=1 GRPO_ENV_REQUIRE=gpu $(BIN)/python -m pytest tests/training/test_gpu.py $(ARGS)
	HF_HUB_OFFLINE=1 $(BIN)/python benchmarks/train_vs_trl.py --random-model --workload tools

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

settings: .venv/installed
	$(BIN)/python docs/make_settings.py > docs/settings.md
	$(BIN)/python docs/make_api.py > docs/api.md

site: .venv/installed-dev
	$(BIN)/mkdocs build --strict

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "grpo-env needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install $(CONSTRAINED) --editable '.$(if $(HAS_GPU),[vllm])'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install $(CONSTRAINED) --editable '.[dev]'
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps verl
	touch $@
