/* One thread's memory for text, and the rules for writing over what has been lent to a pipe. */
#pragma once

#include "blocks.h"
#include "output.h"

#define MAX_SLOTS 24

/* Lines from `first` up to but not including `end`, all of one digit count. */
struct batch {
    uint64_t first, end;
    uint64_t position; /* of its first byte in the stream */
    size_t length;
};

enum recycling {
    RECYCLE_AT_ONCE,    /* write() has copied the text */
    RECYCLE_WHEN_TAKEN, /* it has left the pipe; whoever spliced it onward sees it change */
    RECYCLE_NEVER,      /* its pages are given up, and the kernel supplies new ones */
};

struct slot {
    size_t offset;
    struct batch batch; /* what it holds; length 0 for nothing */
};

struct ring {
    enum recycling recycling;
    struct output *output;
    struct converter converter;
    uint8_t *memory;
    size_t capacity, cursor;
    size_t fresh_end; /* RECYCLE_NEVER: pages from the cursor up to here have not been lent */
    struct drain drain;
    size_t slot_count, next_slot;
    struct slot slots[MAX_SLOTS];
};

void ring_init(struct ring *ring, struct output *output, enum recycling recycling,
               size_t slot_count, size_t blocks_per_batch, struct loops loops);

/* Whether this batch's text would come right after the previous one's in memory. */
bool ring_continues(const struct ring *ring, const struct batch *batch);

/* Returns the batch's text. */
const uint8_t *ring_fill(struct ring *ring, const struct batch *batch);
