TRACER_FIXES := tools/tracer/fixes.c
TRACER_FILES := $(filter-out $(TRACER_FIXES),$(wildcard tools/tracer/*.c)) tools/keeper/aarch64.h

$(eval $(call tool-program,tracer,explain-watch,$(TRACER_FILES) $(COMMON_C)))
# It is preloaded on any libc. Only a glibc before 2.34 has dlsym in libdl, and then needs that.
TRACER_FIXES_FLAGS := -nostdlib -Wl,--as-needed -ldl
$(eval $(call tool-library,tracer,explain-fixes.so,$(TRACER_FIXES),$(TRACER_FIXES_FLAGS)))
