/*
 * Reads the hardware counters around a workload's timed parts (docs/own-programs.md). The lab opens
 * them for the whole pipeline, and names their descriptors in $BYTELAB_COUNTER_FDS. Without that,
 * nothing is read.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

enum { MAX_COUNTERS = 16, COUNTER_WORDS = 3 }; /* the count, the time enabled, the time running */

struct counts {
    uint64_t parts, ns; /* the timed parts that it covers */
    uint64_t words[MAX_COUNTERS][COUNTER_WORDS];
};

/* For timed_begin and timed_end. */
void counters_begin(void);
void counters_end(uint64_t ns);

/* Adds the timed parts since the last call. record_emit does so, which is enough unless the parts
 * of several records alternate. */
void counters_take(struct counts *into);

/* Writes a record's member "counters" and a comma, if anything was counted. */
void counters_print(const struct counts *counts, FILE *out);
