# The one recipe for the lab's programs, in a checkout, under Nix and on an installed copy's first
# use. A family of workloads declares its programs in workloads/FAMILY/build.mk, and a tool that
# runs or observes them in tools/TOOL/build.mk. Set-up, tests and reports are in ci/targets.mk.

BUILD ?= build
BIN := $(BUILD)/bin
CARGO ?= cargo
CARGO_FLAGS ?= --locked

# No -march: programs choose their instructions at run time. Frame pointers keep perf's stacks whole.
CFLAGS ?= -O2 -g
LAB_CFLAGS := -std=gnu11 -D_GNU_SOURCE -fno-omit-frame-pointer -pthread -Wall -Wextra -Wshadow \
	-Iworkloads/common
# musl-gcc hides the system's headers, and the kernel's with them. musl's own still come first.
ifneq ($(findstring musl-gcc,$(CC)),)
LAB_CFLAGS += -idirafter /usr/include -idirafter /usr/include/$(shell $(CC) -print-multiarch)
endif
LAB_RUSTFLAGS := -C force-frame-pointers=yes

COMMON_C := $(wildcard workloads/common/*.c workloads/common/*.h)
COMMON_RUST := Cargo.toml Cargo.lock $(wildcard workloads/common/rust/src/*.rs)
COMMON_PYTHON := $(patsubst workloads/common/%,$(BIN)/%,$(wildcard workloads/common/*.py))
FAMILY_RECIPES := $(wildcard workloads/*/build.mk)
FAMILIES := $(notdir $(FAMILY_RECIPES:/build.mk=))
TOOL_RECIPES := $(wildcard tools/*/build.mk)
TOOLS := $(notdir $(TOOL_RECIPES:/build.mk=))

.DEFAULT_GOAL := workloads
.DELETE_ON_ERROR:
.PHONY: workloads workloads-c workloads-full $(FAMILIES:%=workloads-%) tools $(TOOLS:%=tools-%) clean

# The lab cannot run a workload without the tools, so they are built too.
workloads: $(FAMILIES:%=workloads-%) tools
workloads-full: workloads
tools: $(TOOLS:%=tools-%)

# $(eval $(call compile-c,NAME,FOLDER,FILES,OPTIONS)), with FILES relative to the repository.
define compile-c
$(BIN)/$(1): $(3) $(wildcard $(2)/*.h) Makefile $(2)/build.mk | $(BIN)
	$$(CC) $$(LAB_CFLAGS) $$(CFLAGS) -o $$@.new $$(filter %.c,$$^) $(4)
	@mv $$@.new $$@
endef

# $(eval $(call tool-program,TOOL,NAME,FILES)), with FILES relative to the repository.
define tool-program
tools-$(1): $(BIN)/$(2)
$(call compile-c,$(2),tools/$(1),$(3),$$(LDFLAGS))
endef

# $(eval $(call tool-library,TOOL,NAME.so,FILES[,FLAGS])). It gets no LDFLAGS, which may say -static.
define tool-library
tools-$(1): $(BIN)/$(2)
$(call compile-c,$(2),tools/$(1),$(3),-shared -fPIC $(4))
endef

# $(eval $(call c-program,FAMILY,NAME,FILES[,FLAGS])), with FILES relative to the family's folder.
define c-program
workloads-$(1) workloads-c: $(BIN)/$(2)
$(call compile-c,$(2),workloads/$(1),$(addprefix workloads/$(1)/,$(3)) $(COMMON_C),$(4) $$(LDFLAGS))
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
workloads-$(1): $(BIN)/$(2) $(COMMON_PYTHON)
$(BIN)/$(2): workloads/$(1)/$(2) | $(BIN)
	install $$< $$@
endef

$(COMMON_PYTHON): $(BIN)/%: workloads/common/% | $(BIN)
	install -m 644 $< $@

# What a family was built with, for the manifest of each run.
$(FAMILIES:%=workloads-%): workloads-%: $(BIN)/%.flags
workloads-c: $(FAMILIES:%=$(BIN)/%.flags)
$(BIN)/%.flags: Makefile $(FAMILY_RECIPES) | $(BIN)
	@{ $(CC) --version | head -n 1; echo '$(subst ','\'',$(LAB_CFLAGS) $(CFLAGS))'; \
	   if rustc --version 2>/dev/null; then echo '$(LAB_RUSTFLAGS)'; fi; } > $@

$(BIN):
	mkdir -p $@

clean:
	rm -rf $(BUILD)

include $(FAMILY_RECIPES) $(TOOL_RECIPES)
-include ci/targets.mk
