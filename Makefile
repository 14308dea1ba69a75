PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
STUBS_VENV := .venv-stubs
PEERS_VENV := .venv-peers
OPENCUE_VENV := .venv-opencue
BPY_VENV := .venv-bpy
WINDOWS_VENV := .venv-windows
STUBS_OUT ?= .
# The tests start thousands of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
SITE_PACKAGES := slurmctld slurmd slurm-client munge systemd systemd-container iproute2 postgresql
ONLY_LINUX := rqd_py/keeper/platforms/linux/% rqd_py/openjd/session.py rqd_py/trial/% rqd_py/gpus/mps.py rqd_py/gpus/sysfs.py
ON_WINDOWS := $(filter-out $(ONLY_LINUX),$(shell find rqd_py -name '*.py'))

.PHONY: demo demo-gui test lint test-e2e test-windows test-site site-programs soak bench stubs screenshots

demo: $(VENV)/has-demo
	$(BIN)/cuefarm demo

demo-gui: $(VENV)/has-all
	$(BIN)/cuefarm demo --gui

test: lint
	$(BIN)/pytest -n 2 --dist loadfile -m "not e2e and not site and not soak"

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --follow-imports silent --cache-dir .mypy_cache/windows $(ON_WINDOWS)
	$(BIN)/lint-imports

test-e2e: $(VENV)/has-dev $(OPENCUE_VENV)/ready
	$(BIN)/pytest -n 2 --dist loadfile -m "e2e and not site" --timeout 900

test-windows: $(VENV)/has-dev $(WINDOWS_VENV)/ready
	$(BIN)/pytest tests/windows

test-site: site-programs $(VENV)/has-dev $(BPY_VENV)/ready
	$(BIN)/pytest -n 2 --dist loadfile -m site --timeout 900

# The tests run Slurm and systemd of their own, in namespaces, which takes root.
site-programs:
	@[ "$$(id -u)" = 0 ] || { echo "make test-site needs root, and: $(SITE_PACKAGES)"; exit 1; }
	@dpkg -s $(SITE_PACKAGES) >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $(SITE_PACKAGES); }

soak: $(VENV)/has-dev
	$(BIN)/pytest -m soak --timeout 0 tests/soak
	$(BIN)/pytest -m soak --timeout 0 -n 2 --ignore tests/soak

# BENCH names some of them. TRACE is the folder of Alibaba's GPU trace, for the packing table.
bench: $(VENV)/has-dev $(PEERS_VENV)/ready
	$(BIN)/python -m benchmarks $(BENCH)
	$(if $(TRACE),$(BIN)/python -m benchmarks.packing $(TRACE),@echo "No TRACE, so no packing table.")

screenshots: $(VENV)/has-dev
	QT_QPA_PLATFORM=offscreen $(BIN)/python docs/screenshots.py docs/images

# After a change under proto/. The mapped include path makes the stubs import as cuefarm.wire.
stubs: $(STUBS_VENV)/ready
	PATH="$(abspath $(STUBS_VENV))/bin:$$PATH" python -m grpc_tools.protoc \
		-Icuefarm/wire=proto/cuefarm/v1 cuefarm/wire/farm.proto cuefarm/wire/agent.proto \
		--python_out=$(STUBS_OUT) --grpc_python_out=$(STUBS_OUT) \
		--mypy_out=quiet:$(STUBS_OUT) --mypy_grpc_out=quiet:$(STUBS_OUT)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Cuefarm needs Python 3.11 or newer. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	@touch $@

$(STUBS_VENV)/ready: proto/generator.txt
$(PEERS_VENV)/ready: benchmarks/peers.txt
$(OPENCUE_VENV)/ready: tests/cuebot_py/opencue/clients.txt
$(STUBS_VENV)/ready $(PEERS_VENV)/ready $(OPENCUE_VENV)/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $^
	@touch $@

$(WINDOWS_VENV)/ready: tests/windows/install.py tests/windows/packages.txt pyproject.toml constraints.txt | $(VENV)/has-dev
	$(BIN)/python -m tests.windows.install
	@touch $@

# The newest wheels are for Python 3.13 alone. Where that is not installed, conda-forge has it.
$(BPY_VENV)/ready: tests/support/bpy/wheel.txt
	test -x $(@D)/bin/pip || python3.13 -m venv $(@D) || \
		micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge python=3.13 pip
	$(@D)/bin/pip install --quiet --upgrade --requirement $^
	@touch $@
