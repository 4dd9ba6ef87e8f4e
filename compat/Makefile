# Run from the repository's root as `make compat`, which supplies UV.
UV ?= uv
PYTHON ?= python3
CORE := $(addprefix tests/,api base fileformat foreign guards interception matching recorder redaction storage) \
	tests/pytest_plugin/test_projects.py
INSTALL = cd .. && $(UV) pip install --quiet --python compat/$(@D) --editable .
PYTEST = cd .. && compat/$(<D)/bin/pytest -q

.PHONY: all sdks oldest python3.13

all: sdks oldest python3.13

# The real SDKs and frameworks, at their newest.
sdks: .venv-sdks/installed
	$(PYTEST) compat

# The last openai on httpx, with the oldest urllib3 and aiohttp that are supported.
oldest: .venv-oldest/installed
	$(PYTEST) -n auto $(CORE)

python3.13: .venv-3.13/installed
	$(PYTEST) -n auto $(CORE)

.venv-sdks/installed: sdks.txt ../pyproject.toml
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(INSTALL) --requirements compat/sdks.txt
	@touch $@

.venv-oldest/installed: oldest.txt ../pyproject.toml
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(INSTALL) --group test --requirements compat/oldest.txt
	@touch $@

.venv-3.13/installed: ../pyproject.toml
	python=$$(./find-python 3.13) && $(UV) venv --quiet --clear --python "$$python" $(@D)
	$(INSTALL) --group test
	@touch $@
