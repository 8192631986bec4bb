MEMCPY_COPIES := copies.c hybrid.c strings.c serenity.c vectors.c
# Otherwise the compiler may turn a copying loop into a call of the very memcpy that it rivals.
# Aligned code keeps a nanosecond-long copy from changing speed with whatever is linked before it.
MEMCPY_FLAGS := -fno-builtin -falign-functions=64 -falign-loops=32

# A kernel's copy may use no vector register, and Clang takes that only for a whole file.
MEMCPY_GPR := $(BUILD)/memcpy-registers.o
$(MEMCPY_GPR): workloads/memcpy/registers.c $(wildcard workloads/memcpy/*.h) $(COMMON_C) Makefile \
		workloads/memcpy/build.mk | $(BIN)
	$(CC) $(LAB_CFLAGS) $(CFLAGS) $(MEMCPY_FLAGS) -mgeneral-regs-only -c -o $@ $<
$(addprefix $(BIN)/,memcpy-sweep memcpy-mix memcpy-check cliff-probe): $(MEMCPY_GPR)

$(eval $(call c-program,memcpy,memcpy-sweep,sweep.c arena.c timing.c trace.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS) $(MEMCPY_GPR)))
$(eval $(call c-program,memcpy,memcpy-mix,mix.c arena.c timing.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS) $(MEMCPY_GPR)))
$(eval $(call c-program,memcpy,memcpy-check,check.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS) $(MEMCPY_GPR)))
$(eval $(call c-program,memcpy,memcpy-fill,fill.c timing.c trace.c,$(MEMCPY_FLAGS)))
$(eval $(call c-program,memcpy,cliff-probe,probe.c arena.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS) $(MEMCPY_GPR)))
$(eval $(call rust-program,memcpy,memcpy-rs,memcpy/rust))
$(eval $(call python-program,memcpy,memcpy-view.py))
