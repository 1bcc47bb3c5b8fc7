# Wheels, and trials on other systems and versions than this machine's. See docs/install.md.

PLATFORMS := linux-x86_64 linux-aarch64 macos-x86_64 macos-arm64 win-amd64
# Where the trials keep their Pythons between runs.
ENVS ?= build
WINDOWS := $(abspath $(ENVS))/windows
ARM := $(abspath $(ENVS))/arm
LOWEST := $(abspath $(ENVS))/lowest
LOWEST_EXTRAS ?= test pesq bench
UV := $(BIN)/python -m uv -q
# Wine 8 lacks functions that NumPy needs of its ucrtbase, and that Python needs of its wbemprox.
# Its debugger would turn a crash into exit status 0.
WINE := env WINEPREFIX=$(WINDOWS)/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,wbemprox,winedbg.exe=" wine

.PHONY: wheels test-wine test-arm test-lowest

wheels: $(PLATFORMS:%=wheel-%)

wheel-%: $(VENV)/build-tools
	CMFSEP_PLATFORM=$* $(BIN)/python -m hatchling build -t wheel

# $(call install-wheel,WHEEL'S TAG,UV'S PLATFORM,PYTHON VERSION,SITE-PACKAGES)
install-wheel = $(UV) pip install --python $(BIN)/python --python-platform $2 --python-version $3 --target $4 \
    --only-binary :all: --reinstall-package cmfsep "$$(ls -t dist/cmfsep-*$1.whl | head -1)"

test-wine: wheel-win-amd64 $(WINDOWS)/ready $(VENV)/uv
	$(call install-wheel,win_amd64,windows,3.12,$(WINDOWS)/python/Lib/site-packages)
	$(BIN)/python .ci/main_job.py $(WINE) $(WINDOWS)/python/python.exe -m cmfsep

$(WINDOWS)/ready:
	micromamba create -qy -p $(WINDOWS)/python --platform win-64 -c conda-forge python=3.12
	$(WINE) winecfg -v win10
	@touch $@

test-arm: wheel-linux-aarch64 $(ARM)/bin/emulated $(VENV)/uv
	$(call install-wheel,aarch64,aarch64-manylinux_2_28,3.13,$(ARM)/lib/python3.13/site-packages)
	$(BIN)/python .ci/main_job.py $(ARM)/bin/emulated -m cmfsep

# Python takes this script for itself, so the processes of --jobs go through it too.
$(ARM)/bin/emulated:
	micromamba create -qy -p $(ARM) --platform linux-aarch64 -c conda-forge python=3.13
	printf '#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu -0 "$$0" "$${0%%/*}/python" "$$@"\n' >$@
	chmod +x $@

test-lowest: $(LOWEST)/ready
	$(UV) pip install --python $(LOWEST) --no-deps --no-build-isolation --reinstall -e .
	$(LOWEST)/bin/pytest $(TESTS)

# pyannote.metrics, which only the tests use, would hold NumPy and SciPy above their floors.
$(LOWEST)/ready: pyproject.toml | $(VENV)/uv
	$(UV) venv --clear --python 3.11 $(LOWEST)
	echo pyannote.metrics >$(LOWEST)/left-out.txt
	$(BUILD_REQUIREMENTS) | $(UV) pip install --python $(LOWEST) --resolution lowest-direct \
	    --excludes $(LOWEST)/left-out.txt -r - -r pyproject.toml $(LOWEST_EXTRAS:%=--extra %)
	@touch $@

$(VENV)/uv: | $(VENV)/build-tools
	$(BIN)/pip install -q uv
	@touch $@
