/*
 * What a workload reports: one JSON object a line (docs/experiments.md). Keys and texts are the
 * workload's own and must need no JSON escapes. Records are held until the turn or the program
 * ends, so that reporting wakes nobody in the middle of a sweep.
 */
#pragma once

#include "counters.h"

#include <stdbool.h>
#include <stdint.h>

struct record {
    uint64_t bytes;
    uint64_t ns;       /* 0 in a record that only carries facts */
    uint64_t ops;      /* copies or calls timed, where the time of one matters */
    uint64_t start_ns; /* now_ns() when the timed part began: profiles leave out the rest */
    char point[256];
    char facts[768];
    char metrics[256];
    struct counts counts;
};

/* The coordinates of one record within a sweep. They become part of its cell's name. */
void point_int(struct record *record, const char *key, uint64_t value);
void point_text(struct record *record, const char *key, const char *value);

/* What was observed, as opposed to what was asked for. */
void fact_int(struct record *record, const char *key, uint64_t value);
void fact_bool(struct record *record, const char *key, bool value);
void fact_text(struct record *record, const char *key, const char *value);

/* What was measured beside the time, in the same bytes and operations: cpu_ns, latency_p50_ns. */
void metric_int(struct record *record, const char *key, uint64_t value);

void record_emit(const struct record *record);
/* One point of a sweep cannot run here. */
void record_skip(const struct record *record, const char *reason);

void records_to(int fd);
void records_flush(void);
/* Whether a descriptor was given. A program whose job is not to report stays quiet without one. */
bool records_wanted(void);
