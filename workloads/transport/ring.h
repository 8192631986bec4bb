/*
 * A ring of bytes in shared memory, for one writer and one reader. It makes a system call only to
 * sleep on a futex, or to wake an end that does. It lives in a memfd, which has no name that a
 * killed process could leave behind.
 */
#pragma once

#include "waiting.h"

#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64

/* One end's view of the ring. */
struct ring {
    struct ring_header *header;
    uint8_t *data;
    size_t capacity; /* a power of two */
    uint64_t own;    /* bytes that this end has moved */
    uint64_t other;  /* the other end's count when last read; reading it costs a cache miss */
    enum waiting waiting;
};

/* Returns the memfd of an empty ring. */
int ring_create(size_t capacity);
struct ring ring_map(int fd, enum waiting waiting);

/* Both wait until they can move something, and return how many bytes they moved. */
size_t ring_write(struct ring *ring, const uint8_t *data, size_t size);
size_t ring_read(struct ring *ring, uint8_t *data, size_t size);
