TRACER_FIXES := tools/tracer/fixes.c
TRACER_FILES := $(filter-out $(TRACER_FIXES),$(wildcard tools/tracer/*.c))

$(eval $(call tool-program,tracer,explain-watch,$(TRACER_FILES) $(COMMON_C)))
$(eval $(call tool-library,tracer,explain-fixes.so,$(TRACER_FIXES),-ldl))
