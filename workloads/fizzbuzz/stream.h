/*
 * Cuts the stream into batches, and says with which setting each is made. It runs the tuner, and
 * with --time it takes the lab's turns. One thread at a time may use it.
 */
#pragma once

#include "ring.h"
#include "tuner.h"
#include "turns.h"

struct stream {
    /* Filled in by the caller. */
    struct choices choices;
    struct output *output;
    const uint8_t *first_ring;
    uint64_t start, end; /* the first line, and the one after the last */
    uint64_t threads, tune_after, tune_ms, time_ms;

    struct setting setting;
    struct batch last;
    struct tuner tuner;
    int tuned_digits;   /* of the numbers when tuning last ended; 0 before it began */
    uint64_t tuned_ns;  /* when that was */
    const char *no_cow; /* why copy-on-write is not used, or NULL */
    bool cow_tested;

    enum { SETTLING, WARMING, TIMING, FINISHED } phase;
    struct turn turn;
    struct progress began; /* the phase */
};

/* Returns how much memory a thread's ring may come to need. */
size_t stream_open(struct stream *stream);

/* The next batch; its length is 0 at the end. */
struct batch stream_next(struct stream *stream);

/* After the last batch was sent. */
void stream_close(struct stream *stream);
