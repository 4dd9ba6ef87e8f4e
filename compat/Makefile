# Run from the repository's root as `make compat`, which supplies UV.
UV ?= uv
PYTHON ?= python3
WINE_SECONDS ?= 840
CORE := $(addprefix tests/,api base files guards interception matching recorder redaction) \
	tests/pytest_plugin/test_projects.py tests/pytest_plugin/test_robustness.py
# What typer, rich, jinja2 and jsonschema are needed for.
FRONT_ENDS := tests/cli/test_diff.py tests/cli/test_upkeep.py tests/review tests/evals/test_properties.py
# What trustme and python-socks are needed for.
CHILDREN := $(addprefix tests/children/test_by_default.py::,test_tls_is_opened_for_a_base_url_that_the_user_set \
	test_the_users_socks_proxy_applies_upstream)
# Starting a Python is slow under Wine. So of the tests that start many, only one or two for each command are here.
WINDOWS ?= $(addprefix tests/,systems base files guards interception matching recorder functions grpc_calls \
	api/test_concurrency.py redaction/test_every_way_in.py review/test_merging.py \
	sockets/test_sdks.py cli/test_diff.py cli/test_init.py cli/test_upkeep.py \
	$(addprefix children/test_,answering.py by_default.py escapes.py starting.py trouble.py) \
	pytest_plugin/test_driver.py \
	pytest_plugin/test_projects.py::test_the_whole_story \
	pytest_plugin/test_projects.py::test_four_workers_record_into_one_file \
	pytest_plugin/test_projects.py::test_unittest_and_pytest_share_their_recordings \
	cli/test_pytest_runs.py::test_record_names_what_would_miss_tomorrow \
	cli/test_pytest_runs.py::test_prune_deletes_only_what_no_test_uses \
	carry/test_carry.py::test_a_bump_is_carried_marked_reported_and_undone \
	mutate/test_command.py::test_it_finds_the_weak_test_and_touches_nothing \
	mutate/test_hangs.py::test_it_is_interrupted_and_torn_down \
	upgrade/test_command.py::test_from_dry_run_to_accept_without_paying_twice)
INSTALL = cd .. && $(UV) pip install --quiet --python compat/$(@D) --editable .
# Real traffic and the released code test our own code and no dependency, so `make test` alone runs them.
PYTEST = cd .. && LLMCASSETTE_TRAFFIC=none compat/$(<D)/bin/pytest -q --ignore tests/files/test_released_code.py

.PHONY: all sdks grpc oldest python3.13 websockets15 install windows

all: sdks grpc oldest python3.13 websockets15 install

# The real SDKs and frameworks, at their newest.
sdks: .venv-sdks/installed children/node/node_modules/installed
	$(PYTEST) compat --ignore compat/test_install.py --ignore compat/test_grpc.py

# The SDKs that speak gRPC. They are apart because Vertex's would hold google-genai back.
grpc: .venv-grpc/installed
	$(PYTEST) compat/test_grpc.py

# The lowest declared version of each dependency, with openai 1.x and the oldest supported pytest, urllib3 and aiohttp.
oldest: .venv-oldest/installed
	$(PYTEST) -n auto --dist worksteal $(CORE) $(FRONT_ENDS) $(CHILDREN)

python3.13: .venv-3.13/installed
	$(PYTEST) -n auto --dist worksteal $(CORE)

# Before 17.1, the threaded client of websockets is intercepted in another way.
websockets15: .venv-3.13/installed
	$(UV) pip install --quiet --python $(<D) --target $(<D)/$@ websockets==15.0.1
	export PYTHONPATH=$(CURDIR)/$(<D)/$@ && $(PYTEST) tests/sockets/test_sdks.py tests/sockets/test_endings.py

# A Windows Python under Wine. It is not in `all`, since it needs Linux on x86-64, Wine and micromamba.
windows: .venv-windows/installed
	cd .. && LLMCASSETTE_TRAFFIC=none compat/under-wine $(WINE_SECONDS) python -m pytest -q -n 2 --dist worksteal \
		--ignore tests/files/test_released_code.py $(WINDOWS)

# What a user installs: the wheel and the git URL, which gives the last commit. Both are made anew each time.
install:
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-wheel
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-git
	$(UV) build --quiet --wheel --out-dir .venv-wheel/dist ..
	$(UV) pip install --quiet --python .venv-wheel .venv-wheel/dist/*.whl pytest
	$(UV) pip install --quiet --python .venv-git "git+file://$(abspath ..)" pytest
	cd .. && .venv/bin/pytest -q compat/test_install.py

.venv-sdks/installed .venv-grpc/installed: .venv-%/installed: %.txt ../pyproject.toml
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(INSTALL) --requirements compat/$<
	@touch $@

children/node/node_modules/installed: children/node/package.json
	cd $(<D) && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@

.venv-oldest/installed: oldest.txt ../pyproject.toml
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(@D)/bin/python lowest_versions.py > $(@D)/lowest.txt
	$(INSTALL) --group test --requirements compat/oldest.txt --constraints compat/$(@D)/lowest.txt
	@touch $@

.venv-3.13/installed: ../pyproject.toml
	python=$$(./find-python 3.13) && $(UV) venv --quiet --clear --python "$$python" $(@D)
	$(INSTALL) --group test
	@touch $@

# uv fetches the wheels for Windows. pip installs this project there, which gives it a user's `llmcassette.exe`.
.venv-windows/installed: ../pyproject.toml bcryptprimitives.def
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D)/python --platform win-64 --override-channels \
		--channel conda-forge python=3.11
	rm -rf $(@D)/python/lib # pip, laid out for Linux. Wine would take this folder for Lib.
	./under-wine 120 winecfg -v win10
	ld -m i386pep --shared --entry 0 -o $(@D)/wine/drive_c/windows/system32/bcryptprimitives.dll bcryptprimitives.def
	./under-wine 120 $(@D)/python/python.exe -m venv --without-pip $(@D)/venv
	cd .. && $(UV) pip install --quiet --python $(PYTHON) --python-platform windows --python-version 3.11 \
		--target compat/$(@D)/venv/Lib/site-packages --requirements pyproject.toml --group test pip hatchling editables
	./under-wine 240 python -m pip install --quiet --no-index --no-deps --no-build-isolation --editable ..
	@touch $@
