# Each target installs what it needs into .venv.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
VOICES := allison carlo
DEMO := out/demo

.PHONY: demo test lint bench bench-batch bench-factorize experiment augmented clean
.DELETE_ON_ERROR:

demo: $(VENV)/installed
	$(BIN)/cmfsep train sample_data/allison/train.flac -o $(DEMO)/allison.npz -q
	$(BIN)/cmfsep train sample_data/carlo/train.flac -o $(DEMO)/carlo.npz -q
	$(BIN)/cmfsep mix $(VOICES:%=sample_data/%/test-2.flac) $(VOICES:%=--name %) --tmr 0 \
	    -o $(DEMO)/both.wav --references $(DEMO)/truth -q
	$(BIN)/cmfsep separate $(DEMO)/both.wav $(VOICES:%=-b $(DEMO)/%.npz) -o $(DEMO)/stems -q
	@echo; echo "SI-SDRi is how many dB each voice gained over the mixture:"
	@$(BIN)/cmfsep evaluate $(DEMO)/stems/both --references $(DEMO)/truth --mixture $(DEMO)/both.wav --no-bss
	@echo; echo "Listen to the mixture, then to the stems:"
	@printf '  %s\n' $(DEMO)/both.wav $(VOICES:%=$(DEMO)/stems/both/%.wav)

test: $(VENV)/extra-test
	$(BIN)/pytest

lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench CORPUS=talkers PAIRS="anna+ben cora+dora"
bench: $(VENV)/extra-bench
	$(BIN)/python benchmarks/compare.py $(if $(CORPUS),--corpus "$(CORPUS)") $(if $(PAIRS),--pairs $(PAIRS))

bench-batch bench-factorize: bench-%: $(VENV)/installed
	$(BIN)/python benchmarks/$*.py

# Its variables are in docs/experiment.md.
experiment: $(VENV)/extra-plot $(if $(RECOGNISER),$(VENV)/extra-asr)
	$(MAKE) -f experiments/copy-to-train/Makefile CMFSEP=$(BIN)/cmfsep PYTHON=$(BIN)/python

augmented: $(VENV)/extra-plot
	$(BIN)/python experiments/augmented/reproduce.py out/augmented

clean:
	rm -rf out build *.egg-info $(VENV)

# An editable install, which is repeated when the kernels need compiling again.
$(VENV)/installed: pyproject.toml $(wildcard cmfsep/core/c/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/extra-%: $(VENV)/installed
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@

# Two pips must not run in one environment at once.
$(VENV)/extra-asr: $(VENV)/extra-plot
