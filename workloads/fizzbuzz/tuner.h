/*
 * Finds the fastest setting by trying candidates on the real output.
 *
 * It has two sides: one thread alone, and a crew, which is any other use of the CPUs. The one
 * thread's rings come first, as they matter most. The best of them then runs against the crews.
 * Each side that came close is tuned further, and a final decides between the two.
 *
 * A stage is a series of rounds. In a round the candidates take short trials in turn, so that they
 * share the machine's drift, and the slower half is then dropped. A candidate's score is the median
 * of its trials, so one interruption does not sink it.
 *
 * The tuner reads no clock and does no output: it is told how far the stream has got.
 */
#pragma once

#include "candidates.h"

#define MAX_TRIALS 48
#define RINGS_KEPT 3

struct entrant {
    struct setting setting;
    size_t trial_count;
    double speeds[MAX_TRIALS]; /* in rising order */
};

struct progress {
    uint64_t ns, bytes;
};

enum tuning_stage {
    STAGE_RINGS,
    STAGE_CREWS,
    STAGE_CREW_RINGS,
    STAGE_CREW_LOOPS,
    STAGE_CREW_SENDS,
    STAGE_LOOPS,
    STAGE_SENDS,
    STAGE_FINAL,
};

struct side {
    struct setting best; /* zeros if the side has none */
    bool is_worth_tuning;
};

struct tuner {
    const struct choices *choices;
    uint64_t budget_ns;
    bool running;
    struct setting setting; /* for the next batch; the winner once it has stopped running */
    uint64_t trials, spent_ns;

    enum tuning_stage stage;
    struct side alone, crew;
    bool crew_leads, is_rematch;
    unsigned repeats;                 /* rematches in a row that the leader has won */
    struct setting rings[RINGS_KEPT]; /* one thread's best, each of which is tried with each loop */
    size_t ring_count;

    struct entrant entrants[MAX_CANDIDATES];
    size_t count, tried, passes;
    uint64_t round_began_ns; /* on the scale of spent_ns */

    bool warming;
    uint64_t batches, warm_batches, warm_ns;
    struct progress trial_began, mark;
};

/* Takes a zeroed tuner, or one that has run before, whose count of trials goes on. */
void tuner_start(struct tuner *tuner, const struct choices *choices, uint64_t budget_ns,
                 struct progress now);

/* While it is running, call this before each batch, and then use `tuner->setting`. */
void tuner_observe(struct tuner *tuner, struct progress now);

/* Which side is faster changes with the machine's load, so they meet again from time to time. This
 * is how long after the tuner stopped; 0 if there is only one side, or if its budget ran out. */
uint64_t tuner_rematch_after_ns(const struct tuner *tuner);
void tuner_rematch(struct tuner *tuner, struct progress now);
