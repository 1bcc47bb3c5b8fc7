# Section 4 of King and Atlas's copy-to-train paper, as rules over cmfsep's commands: see docs/experiment.md.
# It runs with -j and resumes where it stopped.
#
#   make -f experiments/copy-to-train/Makefile -j2 CORPUS=talkers PAIRS="anna+ben cora+dora"

CMFSEP ?= cmfsep
PYTHON ?= python3
OUT ?= out/experiment
# CORPUS/<talker>/ holds train.flac, test-N.flac and, to count words, test-N.txt. WAV does too.
CORPUS ?= sample_data
# A Hugging Face name or a folder. Without one, the figures are in dB.
RECOGNISER ?=
# Talkers whose language the recogniser lacks. The sample data's Carlo speaks Italian.
NO_WORDS ?= $(if $(filter sample_data,$(notdir $(abspath $(CORPUS)))),carlo)
PAIRS ?= $(call two_by_two,$(talkers))
# Which N to use. Empty means every one that both talkers of a pair have.
CLIPS ?=
TMRS ?= -6 -3 0 3 6
# Empty leaves out factorize-to-train, and so the first claim.
RANKS ?= 50 100 200
# No claim rests on factorising with NMF, so this may be empty too.
NMF_RANKS ?= $(RANKS)
# The methods that are also tried on each clip alone.
CLEAN ?= kameoka-copy uncorrected default
# The paper's choices. cmfsep's own are kl and mixture.
COST ?= euclidean
RESYNTHESIS ?= model
# More options of `separate`, such as --hop. These gave each model its best SI-SDR on other talkers.
NMF_OPTIONS ?= --steps 60 --sparsity 1
CMF_OPTIONS ?= --steps 10

here := $(dir $(lastword $(MAKEFILE_LIST)))
audio = $(firstword $(wildcard $(CORPUS)/$1.flac $(CORPUS)/$1.wav))
talkers = $(sort $(notdir $(patsubst %/,%,$(dir $(call every,*/train)))))
every = $(wildcard $(CORPUS)/$1.flac $(CORPUS)/$1.wav)
two_by_two = $(if $(word 2,$1),$(word 1,$1)+$(word 2,$1) $(call two_by_two,$(wordlist 3,$(words $1),$1)))
both = $(subst +, ,$1)
clips_of = $(sort $(patsubst test-%,%,$(basename $(notdir $(call every,$1/test-*)))))
clips = $(filter $(or $(CLIPS),%),$(filter $(call clips_of,$(word 1,$(call both,$1))),$(call clips_of,$(word 2,$(call both,$1)))))
transcript = $(if $(filter $1,$(NO_WORDS)),,$(wildcard $(CORPUS)/$1/test-$2.txt))

# Make and the shell would read these characters as syntax.
special := ' " ` ; & | < > ( ) $$ \# % : = * ? [ \ ,
plain = $(if $(strip $(word 2,$1) $(foreach c,$(special),$(findstring $c,$1))),\
  $(error "$1" holds a space or a character that Make cannot take; link to it under a plain name))
$(foreach name,CORPUS OUT RECOGNISER,$(call plain,$(value $(name))))
$(foreach name,$(PAIRS),$(call plain,$(name)))
$(if $(strip $(PAIRS)),,$(error $(CORPUS) holds fewer than two talkers; expected <talker>/train.flac or .wav))
$(foreach pair,$(PAIRS),\
  $(if $(filter-out 2,$(words $(sort $(call both,$(pair))))),$(error $(pair) is not a pair, such as anna+ben))\
  $(foreach talker,$(call both,$(pair)),\
    $(if $(call audio,$(talker)/train),,$(error $(CORPUS)/$(talker) holds no train.flac or train.wav)))\
  $(if $(call clips,$(pair)),,$(error the talkers of $(pair) have no test-N.flac or .wav with the same N)))

# A method is <model>-<bases>. The slowest come first, so that -j does not end on one of them.
methods := kameoka-copy $(RANKS:%=kameoka-%) nmf-copy $(NMF_RANKS:%=nmf-%) default uncorrected
model_nmf := --model nmf --cost $(COST)
model_kameoka := --model kameoka
tuning_nmf := $(NMF_OPTIONS)
tuning_kameoka := $(CMF_OPTIONS)
scores := $(foreach m,$(methods) mixture clean $(CLEAN:%=clean-%),$(PAIRS:%=$(OUT)/%/scores/$m.jsonl))

# Under -j the jobs fill the cores, so each takes one thread.
cmfsep = $(if $(filter -j%,$(MAKEFLAGS)),OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 )$(CMFSEP)
evaluate = $(cmfsep) evaluate -q --json --method $(basename $(@F)) $(if $(RECOGNISER),--recogniser $(RECOGNISER))

.PHONY: all FORCE
.DELETE_ON_ERROR:
.SUFFIXES:

all: $(OUT)/verdicts.md $(if $(RANKS),$(OUT)/figure-2.png) $(OUT)/figure-3.png $(OUT)/figure-4.png $(OUT)/report.html
	@cat $<
	@printf '%s\n' '' $^

$(OUT)/verdicts.md: $(scores) $(OUT)/settings/summary $(here)verdicts.py $(here)results.py
	$(PYTHON) $(here)verdicts.py $(scores) > $@.part && mv $@.part $@

$(OUT)/figure-%.png: $(scores) $(OUT)/settings/summary $(here)figures.py $(here)results.py
	$(PYTHON) $(here)figures.py $* $@ $(scores)

$(OUT)/report.html: $(scores) $(OUT)/settings/summary
	$(cmfsep) report -q $(scores) --title "Copy-to-train" -o $@

# Make sees files, not variables. These files change when the variables do, and only then.
remember = @mkdir -p $(@D); echo '$1' | cmp -s - $@ || echo '$1' > $@
$(OUT)/settings/summary: FORCE
	$(call remember,$(strip $(PAIRS) $(RANKS) / $(NMF_RANKS) $(CLEAN)))
$(OUT)/settings/recogniser: FORCE
	$(call remember,$(RECOGNISER))
# Folders are scored whole, so those of another design would be counted with this one's.
design = CORPUS=$(CORPUS) CLIPS=$(CLIPS) TMRS=$(TMRS) NO_WORDS=$(NO_WORDS) COST=$(COST) \
  RESYNTHESIS=$(RESYNTHESIS) NMF_OPTIONS=$(NMF_OPTIONS) CMF_OPTIONS=$(CMF_OPTIONS)
$(OUT)/settings/design: FORCE
	@test ! -f $@ || echo '$(design)' | cmp -s - $@ || \
	  { echo "$(OUT) was made with $$(cat $@); remove it or name another OUT" >&2; exit 1; }
	$(call remember,$(design))

# Train. $1 is a talker, $2 the kind of bases and $3 its options.
define train
$(OUT)/bases/$2/$1.npz: $(call audio,$1/train) | $(OUT)/settings/design
	$$(cmfsep) train -q $$< $3 -o $$@
endef

# Lay out one clean clip as a mixture of one, with its reference named after the talker, as its stem will be.
# $1 is a pair, $2 a talker, $3 a clip, and $4 the clip's file.
define clean
clean_$1 += $(OUT)/$1/clean/$2_$3_clean$(suffix $4)
$(OUT)/$1/clean/$2_$3_clean$(suffix $4): $4 $(call transcript,$2,$3) | $(OUT)/settings/design
	@mkdir -p $$(@D) $(OUT)/$1/clean-references/$2_$3_clean
	@$(foreach file,$4 $(call transcript,$2,$3),cat $(file) > $(OUT)/$1/clean-references/$2_$3_clean/$2$(suffix $(file)) &&) \
	  cat $4 > $$@.part && mv $$@.part $$@
endef

# Mix, to the longer clip's length so that no word is cut. $1 is a pair, $2 a clip, $3 a TMR and $4 the name.
# The mixture also stands in for both stems, as the "method" that does nothing.
define mix
mixtures_$1 += $(OUT)/$1/mixtures/$4.wav
$(OUT)/$1/mixtures/$4.wav: $(foreach t,$(call both,$1),$(call audio,$t/test-$2) $(call transcript,$t,$2)) \
  | $(OUT)/settings/design
	@mkdir -p $(OUT)/$1/references/$4 $(OUT)/$1/stems/mixture/$4
	@$(foreach t,$(call both,$1),ln -sf ../../../mixtures/$4.wav $(OUT)/$1/stems/mixture/$4/$t.wav && \
	  $(if $(call transcript,$t,$2),cat $(call transcript,$t,$2) > $(OUT)/$1/references/$4/$t.txt &&)) true
	$$(cmfsep) mix -q $$(filter-out %.txt,$$^) $(addprefix --name ,$(call both,$1)) \
	  --tmr $3 --length longest --references $(OUT)/$1/references/$4 -o $$@
endef

# Separate all of a pair's mixtures in one call. $1 is a pair, $2 the stems' folder, $3 a method, $4 the mixtures.
# The paper's methods learn nothing from the mixture, and copy the training frames just as they are.
as_in_paper = $(model_$1) $(tuning_$1) --resynthesis $(RESYNTHESIS) --no-adapt $(if $(filter copy,$2),--literal)
# cmfsep's own run with its correcting network and without, so that the network's gain is told from the solver's.
options = $(if $(filter default uncorrected,$1),$(if $(filter uncorrected,$1),--no-correction),$(call of_paper,$1))
of_paper = $(call as_in_paper,$(firstword $(subst -, ,$1)),$(lastword $(subst -, ,$1)))
bases = $(foreach t,$(call both,$1),$(OUT)/bases/$(if $(filter default uncorrected %-copy,$2),copy,$2)/$t.npz)
define separate
$(OUT)/$1/stems/$2.done: $4 $(call bases,$1,$3)
	$$(cmfsep) separate -q $$(filter-out %.npz,$$^) $(addprefix -b ,$(call bases,$1,$3)) $(call options,$3) -o $(OUT)/$1/stems/$2
	@touch $$@
endef

# Score, loading the recogniser once for the batch. $1 is a pair, $2 a method, $3 what must exist, $4 the arguments.
define score
$(OUT)/$1/scores/$2.jsonl: $3 $(OUT)/settings/recogniser
	@mkdir -p $$(@D)
	$$(evaluate) $4 > $$@.part && mv $$@.part $$@
endef

$(foreach t,$(sort $(call both,$(PAIRS))),\
  $(eval $(call train,$t,copy))\
  $(foreach model,nmf kameoka,$(foreach rank,$(sort $(RANKS) $(NMF_RANKS)),\
    $(eval $(call train,$t,$(model)-$(rank),--method factorize --rank $(rank) $(model_$(model)))))))

mixed = $(OUT)/$1/stems/$2 --references $(OUT)/$1/references --mixture $(OUT)/$1/mixtures
alone = $(OUT)/$1/$2 --references $(OUT)/$1/clean-references --skip-unpaired --no-bss
$(foreach p,$(PAIRS),\
  $(foreach c,$(call clips,$p),\
    $(foreach t,$(call both,$p),$(eval $(call clean,$p,$t,$c,$(call audio,$t/test-$c))))\
    $(foreach tmr,$(TMRS),$(eval $(call mix,$p,$c,$(tmr),$p_$c_$(tmr)dB))))\
  $(foreach m,$(methods),\
    $(eval $(call separate,$p,$m,$m,$(mixtures_$p)))\
    $(eval $(call score,$p,$m,$(OUT)/$p/stems/$m.done,$(call mixed,$p,$m))))\
  $(foreach m,$(CLEAN),\
    $(eval $(call separate,$p,clean-$m,$m,$(clean_$p)))\
    $(eval $(call score,$p,clean-$m,$(OUT)/$p/stems/clean-$m.done,$(call alone,$p,stems/clean-$m))))\
  $(eval $(call score,$p,mixture,$(mixtures_$p),$(call mixed,$p,mixture)))\
  $(eval $(call score,$p,clean,$(clean_$p),$(call alone,$p,clean-references))))
