$(eval $(call c-program,kernel,pipe-crowd,crowd.c))

KERNEL_LOOP := loop.c faults.c mappings.c tasks.c futex.c epoll.c paths.c sockets.c
$(eval $(call c-program,kernel,kernel-loop,$(KERNEL_LOOP)))
