/*
 * The memory for text, and the rules for writing over what has been lent to a pipe. It gives each
 * batch its place. Only the sender calls these functions.
 * A lap goes once through the ring, with its batches end to end.
 */
#pragma once

#include "job.h"

/* Lines from `first` up to but not including `end`, all of one digit count. */
struct batch {
    uint64_t first, end;
    uint64_t position; /* of its first byte in the stream */
    size_t length;
    struct setting setting;
};

struct lap {
    uint64_t position; /* in the stream, of the text at the ring's start */
    size_t length;
};

struct slot {
    size_t offset;
    uint64_t first, end; /* the lines that it holds */
};

/* It starts as zeros, with its `choices`. */
struct ring {
    const struct choices *choices;
    struct setting setting;
    uint8_t *memory;
    size_t capacity;
    struct lap lap, last_lap;
    int next_slot;
    struct slot slots[MAX_SLOTS];
    size_t fresh_end; /* RENEW_FRESH: pages from the lap's end up to here have not been lent */

    /* The rest is for RENEW_COW. */
    bool chore_dealt; /* at the end of this lap */
    enum { UNPROTECTED, PROTECTED, NEEDS_NEW_PAGES } protection;
    long faults; /* for pages_were_split() */
    uint64_t laps_protected, laps_replaced;
    bool warned;
};

/* How much of the stream must be out of the way before a batch can have its place. */
struct clearance {
    uint64_t position;
    enum {
        SENT,
        BETTER_TAKEN, /* by the reader, who may never take the last bytes until more follow */
        TAKEN,
    } state;
};

struct clearance ring_clearance(const struct ring *ring, const struct batch *batch);

/* Call this if the wait for BETTER_TAKEN was given up. */
void ring_do_without_reader(struct ring *ring);

/* Call this once the batch's clearance has been reached. */
struct job ring_place(struct ring *ring, const struct batch *batch);

/*
 * A lap's fork must follow the vmsplice of its last byte, which stages allow long before that byte
 * is sent. A filler can then fork while the sender works off the lap. If such a chore is due before
 * this batch, this gives it once. Until it is done, the ring must be left alone.
 */
bool ring_take_chore(struct ring *ring, const struct batch *batch, struct job *chore);
