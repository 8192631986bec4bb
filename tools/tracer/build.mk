$(eval $(call c-program,tracer,explain-watch,watch.c stops.c samples.c threads.c calls.c files.c \
	payload.c sockets.c stacks.c events.c descriptors.c registers.c repair.c remainder.c \
	timeouts.c signals.c release.c forward.c))

workloads-tracer workloads-c: $(BIN)/explain-fixes.so
$(BIN)/explain-fixes.so: tools/tracer/fixes.c Makefile tools/tracer/build.mk | $(BIN)
	$(CC) $(LAB_CFLAGS) $(CFLAGS) -shared -fPIC -o $@.new $< -ldl
	@mv $@.new $@
