/* CPU time. The scheduler keeps it to the nanosecond, but only a process can update its own. */
#pragma once

#include <stdint.h>
#include <time.h>

/* User and system time of every thread of this process. */
static inline uint64_t cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}
