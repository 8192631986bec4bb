/*
 * Counts hardware events in the stages, with their threads and children, from each stage's exec on.
 * The keeper's own work is never counted. The lab asks for them in the keeper's environment:
 *
 *     BYTELAB_EVENTS="STAGES SHARED TYPE:CONFIG:USER_ONLY..."
 *
 * The first STAGES stages are counted, which is all of them or all but the last. With SHARED they
 * get the descriptors, to read them around their timed parts (workloads/common/counters.h).
 */
#pragma once

#include <stdbool.h>

/* Whether the lab wants counts, but not those of this stage. Fork it before counters_open. */
bool counters_leave_out(int stage);

/* Whatever the keeper forks from now on is counted once it execs. */
void counters_open(void);

/* In a stage: "BYTELAB_COUNTER_FDS=..." after making those survive exec; NULL if none is shared. */
char *counters_share(void);

/* A line for each event, in the order asked for: counter VALUE ENABLED_NS RUNNING_NS ERRNO */
void counters_report(void);
