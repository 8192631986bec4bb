$(eval $(call tool-program,counter,count-stage,tools/counter/stage.c $(COMMON_C)))

# There is one plugin for each version of QEMU's interface (qemu.h).
COUNTER_FILES := $(addprefix tools/counter/,counter.c block.c copies.c tally.c) workloads/common/marks.h
COUNTER_FLAGS := -Wno-unused-parameter -fvisibility=hidden
$(foreach api,1 2 3 7,$(eval \
	$(call tool-library,counter,counter-$(api).so,$(COUNTER_FILES),$(COUNTER_FLAGS) -DAPI=$(api))))
