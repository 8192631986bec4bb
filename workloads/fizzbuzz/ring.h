/* One thread's memory for text, and the rules for writing over what has been lent to a pipe. */
#pragma once

#include "blocks.h"
#include "output.h"

/* Lines from `first` up to but not including `end`, all of one digit count. */
struct batch {
    uint64_t first, end;
    uint64_t position; /* of its first byte in the stream */
    size_t length;
    struct setting setting;
};

struct slot {
    size_t offset, length; /* of the text that it holds; length 0 for none */
    uint64_t first, end, position;
};

struct ring {
    const struct choices *choices;
    struct output *output;
    struct converter converter;
    struct setting setting;
    uint8_t *memory;
    size_t capacity, cursor;
    uint64_t filled_to; /* the position in the stream after its last batch */
    size_t fresh_end;   /* RENEW_FRESH: pages from the cursor up to here have not been lent */
    long faults;        /* RENEW_COW: for pages_were_split() */
    struct drain drain;
    int next_slot;
    struct slot slots[MAX_SLOTS];
};

/* How the laps of all rings began under RENEW_COW: with their pages protected, or with new ones. */
extern struct cow_laps {
    uint64_t kept, replaced;
} cow_laps;

size_t ring_capacity(enum recycling recycling, struct setting setting);
void ring_init(struct ring *ring, const struct choices *choices, struct output *output,
               size_t capacity);

/* Whether this batch's text would come right after the previous one's in memory. */
bool ring_continues(const struct ring *ring, const struct batch *batch);

/* Returns the batch's text. Every earlier batch of this ring that it does not continue must have
 * been sent. */
const uint8_t *ring_fill(struct ring *ring, const struct batch *batch);
