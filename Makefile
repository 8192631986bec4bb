# Builds the workloads, for make and for Nix alike. Each family declares its programs in
# workloads/FAMILY/build.mk; set-up, tests and reports are in ci/targets.mk.

BUILD ?= build
BIN := $(BUILD)/bin
CARGO ?= cargo
CARGO_FLAGS ?= --locked

# No -march: programs choose their instructions at run time. Frame pointers keep perf's stacks whole.
CFLAGS ?= -O2 -g
LAB_CFLAGS := -std=gnu11 -D_GNU_SOURCE -fno-omit-frame-pointer -pthread -Wall -Wextra -Wshadow \
	-Iworkloads/common
LAB_RUSTFLAGS := -C force-frame-pointers=yes

COMMON_C := $(wildcard workloads/common/*.c workloads/common/*.h)
COMMON_RUST := Cargo.toml Cargo.lock $(wildcard workloads/common/rust/src/*.rs)
RECIPES := $(wildcard tools/*/build.mk workloads/*/build.mk)
FAMILIES := $(notdir $(RECIPES:/build.mk=))
folder = $(wildcard tools/$(1) workloads/$(1))

.DEFAULT_GOAL := workloads
.DELETE_ON_ERROR:
.PHONY: workloads workloads-c workloads-full clean $(FAMILIES:%=workloads-%)

workloads: $(FAMILIES:%=workloads-%)
workloads-full: workloads

# $(eval $(call c-program,FAMILY,NAME,FILES[,FLAGS])), with FILES relative to the family's folder.
define c-program
workloads-$(1) workloads-c: $(BIN)/$(2)
$(BIN)/$(2): $(addprefix $(folder)/,$(3)) $(wildcard $(folder)/*.h) $(COMMON_C) \
		Makefile $(folder)/build.mk | $(BIN)
	$$(CC) $$(LAB_CFLAGS) $$(CFLAGS) $(4) -o $$@.new $$(filter %.c,$$^) $$(LDFLAGS)
	@mv $$@.new $$@
endef

# $(eval $(call rust-program,GOAL,NAME,CRATE)), with CRATE relative to workloads/. GOAL is the
# family, or "full" for a program that only `make workloads-full` builds.
define rust-program
workloads-$(1): $(BIN)/$(2)
$(BIN)/$(2): $(shell find workloads/$(3) -name '*.rs' -o -name Cargo.toml) $(COMMON_RUST) | $(BIN)
	RUSTFLAGS="$$(LAB_RUSTFLAGS)" $$(CARGO) build $$(CARGO_FLAGS) --quiet --release \
		--target-dir $(BUILD)/cargo --manifest-path workloads/$(3)/Cargo.toml --bin $(2)
	install $(BUILD)/cargo/release/$(2) $$@
endef

# $(eval $(call python-program,FAMILY,NAME.py))
define python-program
workloads-$(1): $(BIN)/$(2) $(BIN)/workload.py
$(BIN)/$(2): workloads/$(1)/$(2) | $(BIN)
	install $$< $$@
endef

$(BIN)/workload.py: workloads/common/workload.py | $(BIN)
	install -m 644 $< $@

# What a family was built with, for the manifest of each run.
$(FAMILIES:%=workloads-%): workloads-%: $(BIN)/%.flags
$(BIN)/%.flags: Makefile $(RECIPES) | $(BIN)
	@{ $(CC) --version | head -n 1; echo '$(LAB_CFLAGS) $(CFLAGS)'; \
	   rustc --version; echo '$(LAB_RUSTFLAGS)'; } > $@

$(BIN):
	mkdir -p $@

clean:
	rm -rf $(BUILD)

include $(RECIPES)
-include ci/targets.mk
