PYTHON ?= python3
BIN := .venv/bin
export AWS_EC2_METADATA_DISABLED := true
export LITELLM_LOCAL_MODEL_COST_MAP := True
export LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS := True
# The tests start hundreds of Python processes, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint compat bench schema

demo: .venv/demo.installed
	@$(BIN)/python examples/demo.py

test: .venv/test.installed
	$(BIN)/pytest -q -n auto

lint: .venv/test.installed .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Heavy SDKs and frameworks, an old openai, another Python and a user's install, each in an environment of its own.
compat: compat-all
compat-all compat-install: .venv/test.installed
compat-%: $(BIN)/uv
	UV=$(CURDIR)/$(BIN)/uv $(MAKE) -C compat $*

bench: .venv/test.installed
	$(BIN)/python -m benchmarks $(TRAFFIC)
	$(BIN)/python -m benchmarks.instructions $(TRAFFIC)
	$(BIN)/python -m benchmarks.redaction
	$(BIN)/python -m benchmarks.children
	$(BIN)/python -m benchmarks.websocket
	$(BIN)/python -m benchmarks.grpc_calls
	$(BIN)/python -m benchmarks.functions
	$(BIN)/python -m benchmarks.alarms
	$(BIN)/python -m benchmarks.mutate
	$(BIN)/python -m benchmarks.carry

schema: .venv/test.installed
	$(BIN)/python -m llmcassette.files.format.schema > docs/cassette.schema.json

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/%.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable . --group $*
	@touch $@
