/* The ways to copy a file. */
#pragma once

#include "record.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DIRECT_ALIGNMENT 4096 /* suits every common logical block size */

struct copy {
    int from, to;  /* `to` is -1 where the bytes are only read */
    uint64_t size; /* the first this many bytes are copied */
    size_t chunk;  /* bytes a call */
    unsigned depth;
    bool direct; /* `from` is open with O_DIRECT */
};

/* Only `run` is timed, and only it must be there. It returns how many system calls it made. */
struct copy_way {
    void (*open)(const struct copy *copy, struct record *facts);
    void (*before)(const struct copy *copy);
    uint64_t (*run)(const struct copy *copy);
    void (*after)(void);
    /* For a way whose kernel threads may still be running: cpu_ns() with theirs up to date. */
    uint64_t (*cpu_ns)(void);
};

extern const struct copy_way by_read_write, by_mmap, by_sendfile, by_splice, by_copy_file_range,
    by_io_uring;

/* How much to read at once, of `wanted` bytes. O_DIRECT reads a file's last block whole. */
size_t read_length(const struct copy *copy, size_t wanted);
/* The bytes of the call that starts at `done`. */
size_t chunk_at(const struct copy *copy, uint64_t done);
/* Returns a call's result. Skips or fails, by errno, unless it moved something. */
size_t require_progress(const struct copy *copy, int64_t result, const char *call);
