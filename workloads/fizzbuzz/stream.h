/*
 * Cuts the stream into batches, and says with which setting each is made. It runs the tuner, and
 * with --time it takes the lab's turns. Only the sender uses it.
 */
#pragma once

#include "cpus.h"
#include "output.h"
#include "ring.h"
#include "tuner.h"
#include "turns.h"

struct stream {
    /* Filled in by the caller. */
    struct choices choices;
    struct output *output;
    uint64_t start, end; /* the first line, and the one after the last */
    uint64_t tune_after, tune_ms, time_ms;
    bool pipe_may_grow;

    /* Kept up by the sender: what it has, which may be less than the setting asks for. */
    int threads_at_work;
    bool staged;

    struct ring ring;
    struct cpus cpus;
    struct setting setting;
    struct batch last;
    struct tuner tuner;
    int tuned_digits;   /* of the numbers when tuning last ended; 0 until it has */
    uint64_t tuned_ns;  /* when that was */
    uint64_t chosen_ns; /* when the tuner last stopped, after tuning or after a rematch */
    const char *no_cow; /* why copy-on-write is not used, or NULL */
    bool cow_tested, cow_works;

    enum { SETTLING, WARMING, TIMING, FINISHED } phase;
    struct turn turn;
    struct progress began; /* the phase */
};

void stream_open(struct stream *stream);

/* The next batch; its length is 0 at the end. */
struct batch stream_next(struct stream *stream);

/* After the last batch was sent. */
void stream_close(struct stream *stream);
