/* Where a file's bytes are when a read begins. Every state is checked, never assumed. */
#pragma once

#include "file.h"

/* SOURCE_ANY is in memory too, but may be on a disk or on tmpfs. */
enum source { SOURCE_ANY, SOURCE_CACHE, SOURCE_TMPFS, SOURCE_COLD };

/* The file itself, or its copy on tmpfs. Skips if the file system cannot be that source. */
struct file open_source(const char *path, enum source source);

/* Before each pass: rewinds, then caches or evicts every page. Skips if that does not work. */
void ready_source(struct file file, enum source source);

const uint8_t *map_file(struct file file, int flags);
