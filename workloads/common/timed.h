/*
 * Brackets the part of a workload that is measured, so that set-up is not counted. In the perf pass
 * this switches the counters of `perf stat` on and off, through the pipes that
 * $BYTELAB_PERF_CONTROL names. In a counted guest it switches the instruction counter. In a
 * trial they read the clock, and the hardware counters if the lab gave it any (counters.h).
 *
 * A record may have several brackets, which together cover what its `ns` covers. It is emitted
 * before the next record's first bracket.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both return now_ns(), read on the inner side of the switch. */
uint64_t timed_begin(void);
uint64_t timed_end(void);

/* For record_emit: the brackets since the last call belong to one record. */
void timed_recorded(void);

/* Whether instructions are being counted. No cache then has a part in the result. */
bool timed_by_counting(void);
