# From a corpus to a sweep, its best model and samples of it. In an empty folder:
#
#   make -f PATH/TO/Makefile -j 4 CORPUS=book.txt
#
# A second make does nothing, and an interrupted one continues where it was. A changed variable remakes what
# depends on it, but dew-train never overwrites a run with other data or settings: `make clean` first.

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
export PROMPT

# $(call stamp,NAME,TEXT) names a file that changes whenever TEXT does, for a target to depend on.
stamp = $(shell text='$(subst ','\'',$2)'; [ "$$(cat .$1 2>&1)" = "$$text" ] || printf %s "$$text" >.$1).$1

.DELETE_ON_ERROR:
.PHONY: all clean
all: samples.txt report.html

tok.json: $(CORPUS) $(call stamp,tokenizer,$(CORPUS) $(VOCAB_SIZE))
	dew-tokenize train $(CORPUS) -o $@ --vocab-size $(VOCAB_SIZE)

data/manifest.json: tok.json $(call stamp,windows,$(CONTEXT))
	dew-window text $(CORPUS) -t tok.json -o data --context $(CONTEXT)

# A trial that diverges is a result too. Any other failure stops make.
runs/%.done: data/manifest.json $(wildcard $(CONFIG)) $(call stamp,training,$(CONFIG) $(OPTIONS))
	dew-train $(CONFIG) $(OPTIONS) --trial $* --data data -o runs/$* --threads $(THREADS) || \
	  { [ $$? = 1 ] && grep -qs 'training diverged' runs/$*/experiment.json; }
	touch $@

best.safetensors.zst: $(RUNS:=.done)
	dew-ckpt compare $(RUNS)
	cp "$$(dew-ckpt compare $(RUNS) --best)/model.safetensors.zst" $@.part
	mv $@.part $@

report.html: $(RUNS:=.done)
	dew-ckpt report $(RUNS) -o $@

samples.txt: best.safetensors.zst $(call stamp,prompt,$(PROMPT))
	dew-sample generate $< --prompt "$$PROMPT" --count 4 --temperature 0.8 >$@.part
	mv $@.part $@

clean:
	rm -rf tok.json data runs best.safetensors.zst report.html samples.txt .tokenizer .windows .training .prompt
