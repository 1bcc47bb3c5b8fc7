# Each target installs what it needs into .venv.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
VOICES := allison carlo
DEMO := out/demo
MODELS := speech speakers colour verification confidence corrector presence denoiser fusion
FITS := $(MODELS:%=fit-%)
BUILD_REQUIREMENTS := $(BIN)/python -c \
    'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")'

.PHONY: demo test lint bench bench-speed bench-compare bench-conversations bench-microphones bench-noise \
    bench-recordings bench-librimix bench-batch bench-factorize fit $(FITS) fit-tuning experiment augmented clean
.DELETE_ON_ERROR:

demo: $(VENV)/installed
	$(BIN)/cmfsep train sample_data/allison/train.flac -o $(DEMO)/allison.npz -q
	$(BIN)/cmfsep train sample_data/carlo/train.flac -o $(DEMO)/carlo.npz -q
	$(BIN)/cmfsep mix $(VOICES:%=sample_data/%/test-2.flac) $(VOICES:%=--name %) --tmr 0 \
	    -o $(DEMO)/both.wav --references $(DEMO)/truth -q
	$(BIN)/cmfsep separate $(DEMO)/both.wav $(VOICES:%=-b $(DEMO)/%.npz) -o $(DEMO)/stems -q
	$(BIN)/cmfsep mix $(VOICES:%=sample_data/%/train.flac) $(VOICES:%=--name %) --conversation \
	    -o $(DEMO)/talk.wav --references $(DEMO)/talkers -q
	$(BIN)/cmfsep separate $(DEMO)/talk.wav --turns -o $(DEMO)/stems -q
	@echo; echo "SI-SDRi is how many dB each voice gained. A conversation, with no hint:"
	@$(BIN)/cmfsep evaluate $(DEMO)/stems/talk --references $(DEMO)/talkers --mixture $(DEMO)/talk.wav --no-bss --permute
	@echo; echo "Both at once, from a clean minute of each:"
	@$(BIN)/cmfsep evaluate $(DEMO)/stems/both --references $(DEMO)/truth --mixture $(DEMO)/both.wav --no-bss
	@echo; echo "Listen to each mixture, then to its stems:"
	@printf '  %s\n' $(DEMO)/talk.wav $(DEMO)/stems/talk/talker-1.wav $(DEMO)/stems/talk/talker-2.wav
	@printf '  %s\n' $(DEMO)/both.wav $(VOICES:%=$(DEMO)/stems/both/%.wav)

test: $(VENV)/extra-test
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench CORPUS=talkers PAIRS="anna+ben cora+dora" ROOMS=responses NOISES=noises RECORDINGS=talks MINUTES=60
# make bench LIBRIMIX=Libri2Mix/wav16k/min/test MIXTURES=100
corpus = $(if $(CORPUS),--corpus "$(CORPUS)") $(if $(PAIRS),--pairs $(PAIRS))
rooms = $(if $(ROOMS),--rooms "$(ROOMS)")
benchmark_speed = $(BIN)/python benchmarks/speed.py $(corpus) $(if $(MINUTES),--minutes $(MINUTES))
benchmark_compare = $(BIN)/python benchmarks/compare.py $(corpus)
benchmark_conversations = $(BIN)/python benchmarks/conversations.py $(corpus) $(rooms)
benchmark_microphones = $(BIN)/python benchmarks/microphones.py $(corpus) $(rooms)
benchmark_recordings = $(BIN)/python benchmarks/recordings.py "$(RECORDINGS)"
benchmark_librimix = $(BIN)/python benchmarks/librimix.py "$(LIBRIMIX)" $(if $(MIXTURES),--mixtures $(MIXTURES))
benchmark_noise = $(BIN)/python benchmarks/noise.py $(corpus) $(if $(NOISES),--noises "$(NOISES)")

# One at a time even under -j, or they would spoil each other's timings.
bench: $(VENV)/extra-bench
	$(benchmark_speed)
	$(if $(RECORDINGS),$(benchmark_recordings))
	$(if $(LIBRIMIX),$(benchmark_librimix))
	$(benchmark_compare)
	$(benchmark_conversations)
	$(benchmark_microphones)
	$(benchmark_noise)

bench-speed bench-compare bench-conversations bench-microphones bench-noise bench-recordings bench-librimix: bench-%: $(VENV)/extra-bench
	$(benchmark_$*)

bench-batch bench-factorize: bench-%: $(VENV)/installed
	$(BIN)/python benchmarks/$*.py

# make fit DATA=folder, as docs/fitting.md says. In this order, as each may use the weights before it.
fit:
	for model in $(FITS); do $(MAKE) $$model || exit; done

$(FITS) fit-tuning: fit-%: $(VENV)/extra-fit
	$(if $(DATA),,$(error give DATA, the folder of the data sets; see docs/fitting.md))
	$(BIN)/python -m fitting $* "$(DATA)" $(OPTIONS)

# Its variables are in docs/experiment.md.
experiment: $(VENV)/extra-plot $(if $(RECOGNISER),$(VENV)/extra-asr)
	$(MAKE) -f experiments/copy-to-train/Makefile CMFSEP=$(BIN)/cmfsep PYTHON=$(BIN)/python

augmented: $(VENV)/extra-plot
	$(BIN)/python experiments/augmented/reproduce.py out/augmented

include .ci/platforms.mk

clean:
	rm -rf out build dist cmfsep/kernels/compiled $(VENV)

# Kept in the environment, or pip would unpack the compiler again for every build.
$(VENV)/build-tools: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BUILD_REQUIREMENTS) | $(BIN)/pip install -q -r /dev/stdin
	@touch $@

# An editable install, which is repeated when the kernels need compiling again.
$(VENV)/installed: $(VENV)/build-tools hatch_build.py $(wildcard cmfsep/kernels/*.[ch])
	$(BIN)/pip install -q --no-build-isolation -e .
	@touch $@

# By name, so that pip keeps the install above. Some dependencies come as source, and need isolation.
$(VENV)/extra-%: $(VENV)/installed
	$(BIN)/pip install -q "cmfsep[$*]"
	@touch $@

# Two pips must not run in one environment at once.
$(VENV)/extra-asr: $(VENV)/extra-plot
