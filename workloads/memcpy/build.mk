MEMCPY_COPIES := copies.c hybrid.c strings.c serenity.c vectors.c registers.c
# Otherwise the compiler may turn a copying loop into a call of the very memcpy that it rivals.
# Aligned code keeps a nanosecond-long copy from changing speed with whatever is linked before it.
MEMCPY_FLAGS := -fno-builtin -falign-functions=64 -falign-loops=32

$(eval $(call c-program,memcpy,memcpy-sweep,sweep.c arena.c timing.c trace.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS)))
$(eval $(call c-program,memcpy,memcpy-mix,mix.c arena.c timing.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS)))
$(eval $(call c-program,memcpy,memcpy-check,check.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS)))
$(eval $(call c-program,memcpy,memcpy-fill,fill.c timing.c trace.c,$(MEMCPY_FLAGS)))
$(eval $(call c-program,memcpy,cliff-probe,probe.c arena.c $(MEMCPY_COPIES),$(MEMCPY_FLAGS)))
$(eval $(call rust-program,memcpy,memcpy-rs,memcpy/rust))
$(eval $(call python-program,memcpy,memcpy-view.py))
