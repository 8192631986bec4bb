/*
 * Lets the lab keep a workload alive and time it in short turns, next to the workloads that it is
 * compared with (docs/experiments.md). Run by hand, a workload has one turn of its own length.
 *
 *     for (struct turn turn = {0}; turn_next(&turn, time_ms);) {
 *         work for turn.warm_ns, untimed;
 *         work for turn.timed_ns, and emit the records;
 *     }
 *
 * In a pipeline only the stage that times it takes turns. The lab stops the others in between.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct turn {
    uint64_t number;  /* from 1 */
    uint64_t warm_ns; /* refills the caches and the pipes; 0 when run by hand */
    uint64_t timed_ns;
};

/* Whether the lab hands out turns. */
bool turns_wanted(void);

/* Sends the records so far, and sleeps until the next turn. False when there is none. */
bool turn_next(struct turn *turn, uint64_t time_ms);
