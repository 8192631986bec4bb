TRANSPORT_LINK := pair.c link.c sockets.c ring.c
$(eval $(call c-program,transport,transport-peer,peer.c $(TRANSPORT_LINK)))
$(eval $(call c-program,transport,transport-stream,stream.c $(TRANSPORT_LINK)))
$(eval $(call c-program,transport,transport-roundtrip,roundtrip.c histogram.c $(TRANSPORT_LINK)))

TRANSPORT_FILE := file.c copy.c uring.c files.c
# Without the library the io-uring cells are skipped with the remedy.
ifneq ($(shell $(CC) -shared -x c -D_GNU_SOURCE -include liburing.h /dev/null -luring -o /dev/null 2>/dev/null && echo found),)
$(eval $(call c-program,transport,transport-file,$(TRANSPORT_FILE),-DHAVE_LIBURING))
$(BIN)/transport-file: override LDFLAGS += -luring
else
$(eval $(call c-program,transport,transport-file,$(TRANSPORT_FILE)))
endif
