$(eval $(call tool-program,known-work,known-work,tools/known-work/known-work.c $(COMMON_C)))
