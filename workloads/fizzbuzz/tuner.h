/*
 * Finds the fastest setting by trying candidates on the real output, in three stages: the ring,
 * then the loop for each of the best rings, then the way to wait.
 *
 * A stage is a series of rounds. In a round the candidates take short trials in turn, so that they
 * share the machine's drift, and the slower half is then dropped. A candidate's score is the median
 * of its trials, so one interruption does not sink it.
 *
 * The tuner reads no clock and does no output: it is told how far the stream has got.
 */
#pragma once

#include "setting.h"

#define MAX_TRIALS 48

struct entrant {
    struct setting setting;
    size_t trial_count;
    double speeds[MAX_TRIALS]; /* in rising order */
};

struct progress {
    uint64_t ns, bytes;
};

struct tuner {
    const struct choices *choices;
    uint64_t threads, budget_ns;
    bool running;
    struct setting setting; /* for the next batch; the winner once it has stopped running */
    uint64_t trials, spent_ns;

    enum { STAGE_RINGS, STAGE_LOOPS, STAGE_WAITS } stage;
    struct entrant entrants[32];
    size_t count, tried, passes;
    uint64_t round_began_ns; /* on the scale of spent_ns */

    bool warming;
    uint64_t batches, warm_batches;
    struct progress trial_began, mark;
};

/* Takes a zeroed tuner, or one that has run before, whose count of trials goes on. */
void tuner_start(struct tuner *tuner, const struct choices *choices, uint64_t threads,
                 uint64_t budget_ns, struct progress now);

/* While it is running, call this before each batch, and then use `tuner->setting`. */
void tuner_observe(struct tuner *tuner, struct progress now);
