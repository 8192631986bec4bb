$(eval $(call c-program,counter,count-stage,stage.c))

# One plugin for each version of QEMU's interface (qemu.h). They take none of the common files.
COUNTERS := $(foreach api,1 2 3 7,$(BIN)/counter-$(api).so)
workloads-counter workloads-c: $(COUNTERS)
$(COUNTERS): $(BIN)/counter-%.so: $(addprefix tools/counter/,counter.c tally.c tally.h qemu.h) \
		workloads/common/marks.h Makefile tools/counter/build.mk | $(BIN)
	$(CC) $(LAB_CFLAGS) $(CFLAGS) -Wno-unused-parameter -DAPI=$* -shared -fPIC -fvisibility=hidden \
		-o $@.new $(filter %.c,$^)
	@mv $@.new $@
