/*
 * Brackets the part of a workload that is measured. In the perf pass this switches the counters of
 * `perf stat` on and off, through the pipes that $BYTELAB_PERF_CONTROL names, so that set-up is not
 * counted. Otherwise both only read the clock.
 */
#pragma once

#include <stdint.h>

/* Both return now_ns(), read on the inner side of the switch. */
uint64_t timed_begin(void);
uint64_t timed_end(void);
