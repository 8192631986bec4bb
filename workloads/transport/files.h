/* The files of a copy: making them, and finding out what state they are really in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Writes `size` bytes that do not compress, unless the file is there already. */
void make_source(const char *path, uint64_t size);
/* An empty file in `folder` that has no name, and so goes with its descriptor. */
int open_nameless(const char *folder);
uint8_t *map_whole(int fd, uint64_t size);

/* Skips unless all of the file is brought into the page cache, or all of it is evicted. */
void require_cache(int fd, uint64_t size, bool cached);
uint64_t cached_pages(int fd, uint64_t size);
bool shares_extents(int fd);
void require_same_bytes(int source, int copy, uint64_t size);

/* Skips if errno says that there is no room. */
void skip_if_full(void);
__attribute__((noreturn)) void skip_direct(void);
