$(eval $(call c-program,fsread,fsread-make,make.c))
$(eval $(call c-program,fsread,fsread-c,whole.c file.c))
$(eval $(call c-program,fsread,fsread-loop,loop.c source.c file.c))
$(eval $(call c-program,fsread,fsread-trace,trace.c tracepoints.c))
$(eval $(call rust-program,fsread,fsread-rs,fsread/rust))
$(eval $(call python-program,fsread,fsread.py))

$(eval $(call rust-program,full,fsread-opendal,fsread/rust-opendal))
$(BIN)/fsread-opendal: workloads/fsread/rust/src/lib.rs

# Without the library this one program is left out, and its cells are skipped with the remedy.
ifneq ($(shell $(CC) -shared -x c /dev/null -ljemalloc -o /dev/null 2>/dev/null && echo found),)
$(eval $(call rust-program,fsread,fsread-jemalloc,fsread/rust))
endif
