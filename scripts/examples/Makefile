# From a corpus to a sweep, its best model and samples of it. In an empty folder:
#
#   make -f PATH/TO/Makefile -j 4 CORPUS=book.txt
#
# A second make does nothing, and an interrupted one continues where it was.

CORPUS ?= corpus.txt
CONFIG ?= sweep
VOCAB_SIZE ?= 2048
CONTEXT ?= 128
PROMPT ?= The
# More options for dew-train, such as --set train.steps=2000.
OPTIONS ?=
# Of each trial. Keep this times make's -j within the cores.
THREADS ?= 1

TRIALS := $(shell dew-train $(CONFIG) $(OPTIONS) --list-trials | cut -f 1)
ifeq ($(TRIALS),)
$(error dew-train found no sweep in $(CONFIG))
endif
RUNS := $(TRIALS:%=runs/%)

.DELETE_ON_ERROR:
.PHONY: all
all: samples.txt report.html

tok.json: $(CORPUS)
	dew-tokenize train $^ -o $@ --vocab-size $(VOCAB_SIZE)

data/manifest.json: tok.json $(CORPUS)
	dew-window text $(CORPUS) -t tok.json -o data --context $(CONTEXT)

# The model exists only once its run has finished. A finished run is left as it is, hence the touch.
runs/%/model.safetensors.zst: data/manifest.json
	dew-train $(CONFIG) $(OPTIONS) --trial $* --data data -o runs/$* --threads $(THREADS)
	touch $@

best.safetensors.zst: $(RUNS:%=%/model.safetensors.zst)
	dew-ckpt compare $(RUNS)
	cp "$$(dew-ckpt compare $(RUNS) --best)/model.safetensors.zst" $@.part
	mv $@.part $@

report.html: $(RUNS:%=%/model.safetensors.zst)
	dew-ckpt report $(RUNS) -o $@

samples.txt: best.safetensors.zst
	dew-sample generate $< --prompt '$(PROMPT)' --count 4 --temperature 0.8 >$@.part
	mv $@.part $@
