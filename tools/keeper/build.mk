# The number is that of its protocol, so that the lab never takes another revision's keeper.
$(eval $(call c-program,keeper,bytelab-keeper2,keeper.c order.c watch.c calls.c images.c notes.c \
	signals.c fence.c saving.c))
