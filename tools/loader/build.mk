# It names no library and no symbol version, so that it can be preloaded on any libc.
$(eval $(call tool-library,loader,bytelab-loader.so,tools/loader/loader.c,-nostdlib))
